pub type Result<T> = std::result::Result<T, Error>;

/// How an agent says that it lost the servers, or they their leader, in the middle of a write.
const BROKEN_OFF: [&str; 7] = [
    "leadership lost",
    "call: EOF",
    "unexpected EOF",
    "i/o timeout",
    "deadline",
    "connection reset",
    "shutdown",
];

/// No variant holds a token or a stored value.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "cannot reach Consul at {address}: {cause}. Check `address` and `scheme` (CONSUL_HTTP_ADDR), and that the agent is running"
    )]
    Unreachable { address: String, cause: String },

    #[error(
        "the certificate of Consul at {address} is not trusted: {cause}. Name its authority in `ca_file` or `ca_pem` (CONSUL_CACERT)"
    )]
    Untrusted { address: String, cause: String },

    #[error(
        "Consul at {address} wants a client certificate from its own authority ({cause}). Set `cert_file` and `key_file` (CONSUL_CLIENT_CERT, CONSUL_CLIENT_KEY)"
    )]
    CertificateRefused { address: String, cause: String },

    /// The request was sent, so Consul may have acted on it.
    #[error("Consul at {address} did not answer {request}: {cause}")]
    NoAnswer {
        address: String,
        request: String,
        cause: String,
    },

    #[error(
        "Consul does not know this token (ACL not found). `token` (CONSUL_HTTP_TOKEN) must be the SecretID, not the AccessorID, of a token that has not expired"
    )]
    UnknownToken,

    #[error(
        "permission denied: the token may not {action}. Add `{rule}` to one of its policies (`consul acl policy update`)"
    )]
    Denied { action: String, rule: String },

    #[error(
        "permission denied: no token is set, and without one Consul lets nobody {action}. Set `token` (CONSUL_HTTP_TOKEN) to the SecretID of a token that has `{rule}`"
    )]
    NoToken { action: String, rule: String },

    #[error(
        "the value of the key {key:?} is {size} bytes, which is past Consul's limit{}. Shorten it, or raise `limits.kv_max_value_size` on the agents",
        limit.map(|limit| format!(" of {limit} bytes")).unwrap_or_default()
    )]
    ValueTooLarge {
        key: String,
        size: usize,
        limit: Option<usize>,
    },

    #[error(
        "Consul refused {request}: it takes no writes from this machine. Add this machine's address to `http_config.allow_write_http_from` on the agent, or use another agent"
    )]
    WritesRestricted { request: String },

    #[error("`{argument}` needs Consul Enterprise, and this agent is not: remove the argument")]
    NeedsEnterprise { argument: &'static str },

    #[error("Consul answered {request} with {status}: {message}")]
    Refused {
        request: String,
        status: u16,
        message: String,
    },

    /// The request may have reached Consul all the same.
    #[error("{request} got {status}, apparently from a gateway in front of Consul: {message}")]
    Gateway {
        request: String,
        status: u16,
        message: String,
    },

    #[error("the answer to {request} is larger than {} MiB; read a narrower prefix", limit >> 20)]
    ReplyTooLarge { request: String, limit: usize },

    #[error(
        "the answer to {request} is not what Consul sends ({problem}); is the address that of its HTTP API?"
    )]
    Malformed { request: String, problem: String },

    #[error("{0}")]
    Invalid(String),

    #[error("interrupted")]
    Cancelled,
}

impl Error {
    /// Whether a write that failed this way may have taken effect all the same.
    pub fn may_have_acted(&self) -> bool {
        match self {
            Self::NoAnswer { .. }
            | Self::Gateway { .. }
            | Self::Malformed { .. }
            | Self::ReplyTooLarge { .. } => true,
            // Consul reports a rejected object as a 500 too.
            Self::Refused {
                status: 500,
                message,
                ..
            } => BROKEN_OFF.iter().any(|phrase| message.contains(phrase)),
            Self::Refused { status, .. } => *status > 500,
            _ => false,
        }
    }
}

/// What a request needs of the token, to word a refusal.
#[derive(Clone, Debug)]
pub struct Need {
    action: String,
    rule: String,
}

impl Need {
    /// `level` on the thing of `kind` (`key`, `key_prefix`, `node`, `service`) called `name`.
    pub fn named(level: &str, kind: &str, name: &str) -> Self {
        Self {
            action: format!("{level} the {} {name:?}", kind.replace('_', " ")),
            rule: format!("{kind} {name:?} {{ policy = \"{level}\" }}"),
        }
    }

    pub fn acl(level: &str) -> Self {
        Self {
            action: format!("{level} ACL policies, roles and tokens"),
            rule: format!("acl = \"{level}\""),
        }
    }

    pub fn denied(self) -> Error {
        self.denied_to(true)
    }

    pub(crate) fn denied_to(self, has_token: bool) -> Error {
        let Self { action, rule } = self;
        match has_token {
            true => Error::Denied { action, rule },
            false => Error::NoToken { action, rule },
        }
    }
}
