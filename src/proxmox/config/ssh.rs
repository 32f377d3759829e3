//! The `ssh` block, and what the cluster tells SSH of a node.

use std::sync::Arc;

use pve::api::root_ticket::{MINT, RootTicket};
use pve::api::{self, Credentials, Fields, Request};
use pve::ssh::{
    Client, Directory, KeyError, Marks, NodeAddress, Settings, Socks5, parse_private_key,
};
use serde_json::Value as Json;
use tfplugin::{Attr, Diagnostic, FromEnvironment, Value, with_environment};

pub fn block() -> Attr {
    let node = vec![
        Attr::string("name", "The node's name in the cluster.").required(),
        Attr::string(
            "address",
            "Its IP address or host name, or a `Host` in `~/.ssh/config`.",
        )
        .required(),
        Attr::int(
            "port",
            "Its SSH port; else the `Port` in `~/.ssh/config`, else 22.",
        )
        .between(1, 65535),
    ];
    let fields = vec![
        Attr::string("username", "The SSH user; else the user of a password login to the API, else the `User` in `~/.ssh/config`.")
            .env(&["PROXMOX_VE_SSH_USERNAME", "PM_VE_SSH_USERNAME"]),
        Attr::string("password", "The SSH password; else that of a password login to the API.")
            .sensitive()
            .env(&["PROXMOX_VE_SSH_PASSWORD", "PM_VE_SSH_PASSWORD"]),
        Attr::string("private_key", "The text of a private key in OpenSSH, PEM or PuTTY form.")
            .sensitive()
            .env(&["PROXMOX_VE_SSH_PRIVATE_KEY"]),
        Attr::string("private_key_passphrase", "Opens `private_key`, and the `IdentityFile`s in `~/.ssh/config`.")
            .sensitive()
            .env(&["PROXMOX_VE_SSH_PRIVATE_KEY_PASSPHRASE"]),
        Attr::bool("agent", "Whether to offer the SSH agent's keys first.").env(&["PROXMOX_VE_SSH_AGENT", "PM_VE_SSH_AGENT"]),
        Attr::string("agent_socket", "The path of the agent's socket.")
            .env(&["SSH_AUTH_SOCK", "PROXMOX_VE_SSH_AUTH_SOCK", "PM_VE_SSH_AUTH_SOCK"]),
        Attr::bool("agent_forwarding", "Whether commands on the node may use the agent.")
            .env(&["PROXMOX_VE_SSH_AGENT_FORWARDING", "PM_VE_SSH_AGENT_FORWARDING"]),
        Attr::bool("root_ticket", "Whether guests are changed as root@pam, with a ticket that a node makes over SSH. That lets a token set what only root may."),
        Attr::string("socks5_server", "A SOCKS5 proxy for SSH, as `host:port`.").env(&["PROXMOX_VE_SSH_SOCKS5_SERVER"]),
        Attr::string("socks5_username", "The user name for the proxy.").env(&["PROXMOX_VE_SSH_SOCKS5_USERNAME"]),
        Attr::string("socks5_password", "The password for the proxy.").sensitive().env(&["PROXMOX_VE_SSH_SOCKS5_PASSWORD"]),
        Attr::string("node_address_source", "Where the address of a node without a `node` block comes from: its network settings (`api`, the default) or its name (`dns`).")
            .one_of(&["api", "dns"]),
        Attr::blocks("node", "The address of one node.", node),
    ];
    Attr::block(
        "ssh",
        "How to log in to the nodes, for snippets and the few other things that the API cannot do.",
        fields,
    )
}

/// From the value of the `ssh` block, which may be absent, and the environment.
pub fn client(block_value: &Value, api: &api::Client) -> Result<Client, Diagnostic> {
    // Here, unlike in the rest of the provider block, `""` leaves room for the variable.
    let written = block_value[0]
        .entries()
        .filter(|(_, value)| value.as_str() != Some(""));
    let config = with_environment(
        &block().fields,
        &Value::object(written.map(|(name, value)| (name, value.clone()))),
    );
    let name =
        |field: &str| Some(config[field].text().trim().to_owned()).filter(|text| !text.is_empty());
    let secret = |field: &str| config[field].filled().map(str::to_owned);
    let invalid = |field: &str, problem: String| {
        Diagnostic::error(format!("Invalid {field}"), problem).at(format!("ssh.0.{field}"))
    };

    let pending = !block_value.is_known();
    let agent = config["agent"].is_true();
    let passphrase = secret("private_key_passphrase");
    let private_key = match name("private_key")
        .filter(|_| !pending)
        .map(|text| parse_private_key(&text, passphrase.as_deref()))
    {
        None => None,
        Some(Ok(key)) => Some(Arc::new(key)),
        // The agent is there to hold such a key.
        Some(Err(KeyError::NeedsPassphrase)) if agent => None,
        Some(Err(problem)) => {
            return Err(invalid(
                "private_key",
                format!("`private_key` (or PROXMOX_VE_SSH_PRIVATE_KEY) cannot be used: {problem}."),
            ));
        }
    };
    let proxy_login = (name("socks5_username"), secret("socks5_password"));
    let proxy_login = (proxy_login != (None, None)).then(|| {
        (
            proxy_login.0.unwrap_or_default(),
            proxy_login.1.unwrap_or_default(),
        )
    });
    if proxy_login.is_some() && name("socks5_server").is_none() && !pending {
        return Err(invalid(
            "socks5_server",
            "A SOCKS5 user name or password needs `socks5_server` too.".into(),
        ));
    }
    if name("socks5_server").is_some_and(|server| server.contains('@')) {
        let problem = "Give `socks5_server` as `host:port`, and the login in `socks5_username` and `socks5_password`.";
        return Err(invalid("socks5_server", problem.into()));
    }
    // Either would be repeated in the error of the connection that fails.
    if name("agent_socket").is_some_and(|path| path.contains('\n')) {
        let problem = "`agent_socket` takes the path of a socket; a key goes in `private_key`.";
        return Err(invalid("agent_socket", problem.into()));
    }
    let has_password = |node: &Value| {
        node["address"]
            .text()
            .split_once('@')
            .is_some_and(|(login, _)| login.contains(':'))
    };
    if config["node"].items().iter().any(has_password) {
        let problem =
            "A node's `address` holds a login, which belongs in `username` and `password`.";
        return Err(invalid("node", problem.into()));
    }
    let (api_user, api_password) = match api.credentials() {
        Credentials::Password {
            username, password, ..
        } => (
            username.split('@').next().map(str::to_owned),
            Some(password.clone()),
        ),
        _ => (None, None),
    };
    let nodes = config["node"].items().iter().map(|node| {
        let address = node["address"]
            .text()
            .trim()
            .trim_matches(['[', ']'])
            .to_owned();
        let port = node["port"]
            .as_int()
            .and_then(|port| u16::try_from(port).ok());
        (
            node["name"].text().trim().to_owned(),
            NodeAddress { address, port },
        )
    });
    let settings = Settings {
        pending,
        requested: !block_value.is_empty()
            || config
                .entries()
                .any(|(field, value)| field != "agent_socket" && !value.is_empty()),
        username: name("username").or(api_user),
        password: secret("password").or(api_password),
        is_api_password: secret("password").is_none(),
        private_key,
        passphrase,
        agent,
        agent_socket: name("agent_socket"),
        agent_forwarding: config["agent_forwarding"].is_true(),
        socks5: name("socks5_server").map(|server| Socks5 {
            server,
            login: proxy_login,
        }),
        nodes: nodes.collect(),
        home: std::env::home_dir(),
    };
    Ok(Client::new(
        settings,
        Nodes {
            api: api.clone(),
            by_name: config["node_address_source"].text() == "dns",
        },
    ))
}

struct Nodes {
    api: api::Client,
    by_name: bool,
}

#[async_trait::async_trait]
impl Directory for Nodes {
    async fn address(&self, node: &str) -> Result<String, String> {
        if self.by_name {
            return Ok(node.to_owned());
        }
        let interfaces = self
            .api
            .send(Request::get(["nodes", node, "network"]))
            .await
            .map_err(|error| error.to_string())?;
        Ok(management_address(&interfaces).unwrap_or_else(|| node.to_owned()))
    }

    async fn marks(&self, node: &str) -> Result<Marks, String> {
        let (nodes, certificates, subscription) = tokio::join!(
            self.api.send(Request::get(["nodes"])),
            self.api
                .send(Request::get(["nodes", node, "certificates", "info"])),
            self.api.send(Request::get(["nodes", node, "subscription"])),
        );
        let nodes = nodes.map_err(|error| error.to_string())?;
        // A gateway may pass neither of the others, and a proof can do without them.
        Ok(marks(
            node,
            &nodes,
            &certificates.unwrap_or_default(),
            &subscription.unwrap_or_default(),
        ))
    }
}

fn marks(node: &str, nodes: &Json, certificates: &Json, subscription: &Json) -> Marks {
    let (own, others): (Vec<&Json>, Vec<&Json>) = nodes
        .rows()
        .iter()
        .partition(|row| row.text("node") == node);
    let listed = own.iter().map(|row| row.text("ssl_fingerprint"));
    let installed = certificates
        .rows()
        .iter()
        .map(|row| row.text("fingerprint"));
    let is_shared = |fingerprint: &String| {
        let is_wildcard =
            |row: &Json| row.text("fingerprint") == *fingerprint && row.text("san").contains('*');
        certificates.rows().iter().any(is_wildcard)
            || others
                .iter()
                .any(|row| row.text("ssl_fingerprint") == *fingerprint)
    };
    let (shared_certificates, own_certificates) = listed
        .chain(installed)
        .filter(|fingerprint| !fingerprint.is_empty())
        .partition(is_shared);
    let issued = certificates
        .rows()
        .iter()
        .find(|row| row.text("filename") == "pve-ssl.pem");
    Marks {
        issued_certificate: issued.map(|row| row.text("fingerprint")),
        server_id: Some(subscription.text("serverid")).filter(|id| !id.is_empty()),
        own_certificates,
        shared_certificates,
    }
}

/// The first IPv4 address with a gateway, else the first IPv6 address with one, else any IPv4.
fn management_address(interfaces: &Json) -> Option<String> {
    [
        ("address", "gateway"),
        ("address6", "gateway6"),
        ("address", "address"),
    ]
    .into_iter()
    .find_map(|(address, needed)| {
        let found = interfaces
            .rows()
            .iter()
            .find(|row| !row.text(address).is_empty() && !row.text(needed).is_empty())?;
        found.text(address).split('/').next().map(str::to_owned)
    })
}

pub fn root_ticket(ssh: client_base::Opaque<pve::ssh::Client>) -> RootTicket {
    RootTicket::new(Box::new(move |node| {
        let ssh = ssh.clone();
        Box::pin(async move {
            let printed = ssh.run(&node, &MINT).await;
            printed.map_err(|error| {
                // A command that fails is quoted with its output.
                let error = error.to_string();
                let error = error.split("PVE:root@pam:").next().unwrap_or_default();
                pve::api::Error::Unusable(format!("`root_ticket` needs SSH as root: {error}"))
            })
        })
    }))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_certificate_that_other_machines_may_have_is_not_the_nodes_own() {
        let nodes = json!([
            {"node": "a", "ssl_fingerprint": "AA"},
            {"node": "b", "ssl_fingerprint": "BC"},
            {"node": "c", "ssl_fingerprint": "BC"},
        ]);
        let wildcard = json!([{"fingerprint": "AA", "san": ["example.com", "*.example.com"]}, {"fingerprint": "A0", "san": ["a"]}]);
        let own =
            |node, certificates| marks(node, &nodes, certificates, &Json::Null).own_certificates;
        assert_eq!(own("a", &Json::Null), ["AA"]);
        assert_eq!(own("a", &wildcard), ["A0"]);
        assert_eq!(own("b", &Json::Null), [""; 0]);
    }

    #[test]
    fn the_interface_with_a_gateway_gives_the_address() {
        let storage = json!({"address": "192.0.2.9/24"});
        let v6 = json!({"address6": "2001:db8::1", "gateway6": "2001:db8::f"});
        let v4 = json!({"address": "192.0.2.1", "gateway": "192.0.2.254"});
        assert_eq!(
            management_address(&json!([storage, v6, v4])).unwrap(),
            "192.0.2.1"
        );
        assert_eq!(
            management_address(&json!([storage, v6])).unwrap(),
            "2001:db8::1"
        );
        assert_eq!(
            management_address(&json!([{}, storage])).unwrap(),
            "192.0.2.9"
        );
        assert_eq!(management_address(&json!([{"iface": "eno1"}])), None);
    }
}
