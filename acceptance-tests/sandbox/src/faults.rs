//! Faults, and the rules that say which requests suffer them.

use std::time::Duration;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    /// A 500, with no effect.
    ServerError,
    /// A 595, with no effect: the proxy could not reach the node.
    Unreachable,
    /// A 596, after the request took effect: the proxy lost the node's answer.
    ProxyTimeout,
    /// Any status and message, with no effect.
    Reply(u16, String),
    /// A page with this status from a gateway in front of Proxmox, with no effect.
    GatewayBefore(u16),
    /// The request takes effect, then a gateway answers with its own page.
    GatewayAfter(u16),
    /// A 200 with `{"data":null}`, with no effect.
    NullReply,
    /// The connection is reset, with no effect.
    ResetBefore,
    /// The request takes effect, then the connection is reset.
    ResetAfter,
    /// No effect and no answer, until the client gives up or the faults are cleared.
    Hang,
    /// The request waits, and goes on as usual once the faults are cleared.
    Pause,
    /// The request waits this long, then goes on as usual.
    Delay(Duration),
    /// The lock that the request or its task needs times out. Harmless to a request that takes none.
    HeldLock,
    /// The task that the request starts fails at its end. Harmless to a request that starts none.
    FailedTask,
    /// The request does all that comes before its task, which never starts. Harmless to a request
    /// that starts none.
    NoWorker,
    /// The task that the request starts logs this warning, and goes on.
    TaskWarning(String),
    /// Every ticket expires just before the request. Harmless to a token.
    ExpiredTicket,
    /// The cluster has no quorum for this one request. Harmless to a read.
    LostQuorum,
    /// The task that the request starts is "no such task" for its first polls.
    UnknownTask { polls: usize },
}

/// Selects requests, counting from the moment of injection. By default only the first match is hit.
#[derive(Clone, Debug)]
pub struct When {
    method: String,
    path: String,
    param: Option<String>,
    skip: usize,
    times: usize,
}

impl When {
    /// `path` is without `/api2/json`. In both arguments `*` stands for any text, slashes included.
    pub fn request(method: &str, path: &str) -> Self {
        Self {
            method: method.to_owned(),
            path: path.to_owned(),
            param: None,
            skip: 0,
            times: 1,
        }
    }

    /// The request with this index, from 0, whatever it is.
    pub fn nth(index: usize) -> Self {
        Self::request("*", "*").skip(index)
    }

    /// Only requests that carry this parameter.
    pub fn with_param(self, name: &str) -> Self {
        Self {
            param: Some(name.to_owned()),
            ..self
        }
    }

    /// Lets the first matches pass.
    pub fn skip(self, skip: usize) -> Self {
        Self { skip, ..self }
    }

    pub fn times(self, times: usize) -> Self {
        Self { times, ..self }
    }

    pub fn always(self) -> Self {
        self.times(usize::MAX)
    }

    /// Counts the request if it matches, and says whether it is hit.
    pub(crate) fn hits(&mut self, request: &crate::Request) -> bool {
        let has_param = self
            .param
            .as_ref()
            .is_none_or(|name| request.params.contains_key(name));
        if self.times == 0 || !has_param || !request.is(&self.method, &self.path) {
            return false;
        }
        let hit = self.skip == 0;
        *(if hit { &mut self.times } else { &mut self.skip }) -= 1;
        hit
    }
}

pub fn glob(pattern: &str, text: &str) -> bool {
    let Some((head, tail)) = pattern.split_once('*') else {
        return pattern == text;
    };
    text.strip_prefix(head).is_some_and(|rest| {
        (0..=rest.len())
            .filter_map(|start| rest.get(start..))
            .any(|end| glob(tail, end))
    })
}
