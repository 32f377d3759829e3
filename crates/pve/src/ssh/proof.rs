//! Makes sure that a host in [`Doubt`] is the node: from outside before it is sent the password,
//! and from inside before it is used. This guards against a mistake, not against a host that lies.

use std::net::IpAddr;

use futures::future::{BoxFuture, join_all};
use futures::{StreamExt, stream};
use tokio::sync::OnceCell;

use super::connection::Connection;
use super::hop::Hop;
use super::marks::{MACHINE_ID_FILE, Marks, RSA_KEY_FILE, Verdict};
use super::peek::Vantage;
use super::route::{Doubt, same_address};
use super::transport::{Failure, Session};
use super::{Directory, Settings, sftp};

const SSH_PORT: u16 = 22;

/// Prints the two files that it is given and the fingerprint of the host's own pveproxy, each after
/// a separator, since a login script may print something too.
const SHOW_MARKS: &str = r#"for file; do printf '<mark>'; cat "$file"; done; printf '<mark>'
timeout 5 openssl s_client -connect localhost:8006 </dev/null | openssl x509 -noout -fingerprint -sha256"#;

pub struct Inquiry<'a> {
    settings: &'a Settings,
    directory: &'a dyn Directory,
    node: &'a str,
    /// The node's address by the cluster.
    address: Option<&'a str>,
    hop: &'a Hop,
    doubt: Doubt,
    marks: OnceCell<Marks>,
    from_outside: OnceCell<Verdict>,
}

impl<'a> Inquiry<'a> {
    pub fn new(
        settings: &'a Settings,
        directory: &'a dyn Directory,
        node: &'a str,
        address: Option<&'a str>,
        hop: &'a Hop,
        doubt: Doubt,
    ) -> Self {
        Self {
            settings,
            directory,
            node,
            address,
            hop,
            doubt,
            marks: OnceCell::new(),
            from_outside: OnceCell::new(),
        }
    }

    pub fn before_password<'b>(
        &'b self,
        via: Option<&'b Session>,
    ) -> BoxFuture<'b, Result<(), Failure>> {
        Box::pin(async move {
            let verdict = self.look_from_outside(self.marks().await?, via).await;
            self.conclude(
                verdict,
                "nothing shows before the login that this host is the node; with a key, the provider could look inside",
            )
        })
    }

    pub fn before_use<'b>(
        &'b self,
        connection: &'b Connection,
    ) -> BoxFuture<'b, Result<(), Failure>> {
        Box::pin(async move {
            let marks = self.marks().await?;
            let mut verdict = self.look_from_inside(marks, connection).await?;
            if verdict == Verdict::Unknown && self.doubt == Doubt::Address {
                verdict = self.look_from_outside(marks, connection.jumps.last()).await;
            }
            self.conclude(verdict, match marks.server_id {
                Some(_) => "this host shows neither a server id nor a certificate that is the node's alone",
                None => "this host shows no certificate that is the node's alone, and the API tells no server id (that takes Sys.Audit on the node)",
            })
        })
    }

    fn conclude(&self, verdict: Verdict, lack: &str) -> Result<(), Failure> {
        match (verdict, self.doubt) {
            (Verdict::TheNode, _) | (Verdict::Unknown, Doubt::Network) => Ok(()),
            (Verdict::Unknown, Doubt::Address) => Err(Failure::Unproved(lack.into())),
            (Verdict::Another(sign), _) => Err(Failure::Unproved(format!(
                "this is another machine: {sign}"
            ))),
        }
    }

    async fn marks(&self) -> Result<&Marks, Failure> {
        let marks = self
            .marks
            .get_or_try_init(|| self.directory.marks(self.node))
            .await;
        marks.map_err(|cause| {
            Failure::Unreachable(format!(
                "the cluster did not tell how to know the node: {cause}"
            ))
        })
    }

    async fn look_from_inside(
        &self,
        marks: &Marks,
        connection: &Connection,
    ) -> Result<Verdict, Failure> {
        let lost = |error: super::Error| Failure::Unreachable(error.to_string());
        let files = [MACHINE_ID_FILE, RSA_KEY_FILE];
        let output = connection
            .script(SHOW_MARKS, &files, stream::empty().boxed())
            .await
            .map_err(lost)?;
        let mut shown: [Option<String>; 3] = Default::default();
        if let [_, machine_id, rsa_key, certificate] =
            output.stdout.split("<mark>").collect::<Vec<_>>()[..]
        {
            let fingerprint = certificate.split(['=', '\n']).nth(1).unwrap_or_default();
            shown = [machine_id, rsa_key, fingerprint]
                .map(|text| (!text.is_empty()).then(|| text.to_owned()));
        } else {
            // The account runs no commands.
            if let Some(sftp) = connection.sftp().await.map_err(lost)? {
                for (text, file) in shown.iter_mut().zip(files) {
                    let read = sftp
                        .pulse
                        .during(sftp::read_short(&sftp.session, file))
                        .await;
                    *text = read
                        .flatten()
                        .and_then(|bytes| String::from_utf8(bytes).ok());
                }
            }
            let inside = Vantage {
                settings: self.settings,
                via: Some(&connection.session),
            };
            shown[2] = inside.certificate("localhost").await;
        }
        if let Some(loss) = connection.loss() {
            return Err(Failure::Unreachable(loss));
        }
        let [machine_id, rsa_key, certificate] = shown.each_ref().map(Option::as_deref);
        Ok(marks.judge(machine_id, rsa_key, certificate))
    }

    async fn look_from_outside(&self, marks: &Marks, via: Option<&Session>) -> Verdict {
        let outside = Vantage {
            settings: self.settings,
            via,
        };
        let look = async {
            let Hop { host, port, .. } = self.hop;
            let elsewhere = self.address.filter(|address| !same_address(address, host));
            let is_at_its_address = self.address.is_some() && elsewhere.is_none();
            // The ports of a tunnel or a router may each lead to a different machine.
            if is_at_its_address || (*port == SSH_PORT && !is_loopback(host)) {
                let verdict = marks.judge_certificate(outside.certificate(host).await.as_deref());
                if verdict != Verdict::Unknown {
                    return verdict;
                }
            }
            if self.has_the_nodes_rsa_key(marks, outside).await {
                return Verdict::TheNode;
            }
            match elsewhere {
                // The file and the cluster mean one machine, which may still be a namesake.
                Some(address) if self.answers_at(address, outside).await => {
                    let certificate = outside.certificate(address).await;
                    Verdict::TheNode.max(marks.judge_certificate(certificate.as_deref()))
                }
                _ => Verdict::Unknown,
            }
        };
        *self.from_outside.get_or_init(|| look).await
    }

    /// The handshake shows all of the key's file but its comment, so a mismatch says nothing.
    async fn has_the_nodes_rsa_key(&self, marks: &Marks, outside: Vantage<'_>) -> bool {
        if marks.server_id.is_none() {
            return false;
        }
        let key = outside.host_key(&self.hop.host, self.hop.port, true).await;
        key.and_then(|key| key.to_openssh().ok())
            .is_some_and(|key| {
                let file = format!("{key} root@{}\n", self.node);
                marks.judge_files(None, Some(&file)) == Verdict::TheNode
            })
    }

    /// Whether `address` shows the same host key.
    async fn answers_at(&self, address: &str, outside: Vantage<'_>) -> bool {
        let Some(key) = outside.host_key(&self.hop.host, self.hop.port, false).await else {
            return false;
        };
        let mut ports = vec![self.hop.port, SSH_PORT];
        ports.dedup();
        let looks = ports
            .into_iter()
            .map(|port| outside.host_key(address, port, false));
        join_all(looks).await.contains(&Some(key))
    }
}

fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host
            .parse()
            .is_ok_and(|address: IpAddr| address.is_loopback())
}
