//! Finds out what the SSH user may do on a node, and changes nothing.

use futures::{StreamExt, stream};

use super::command::{any_file_in, grant_sudo};
use super::connection::Connection;
use super::{Client, Destination, Error, quote};

/// The answers carry a prefix because a login script may print something too.
const MAY_RUN: &str = r#"if [ "$(id -u)" = 0 ] || sudo -n -l -- "$@" >/dev/null 2>&1; then echo may:yes; else echo may:no; fi"#;

/// Takes the directory and the file. A directory that is missing is made by the upload.
const MAY_WRITE: &str = r#"d=$1; while [ ! -e "$d" ]; do d=$(dirname "$d"); done
if [ -w "$d" ]; then echo may:all
elif [ -w "$2" ]; then echo may:direct
elif sudo -n -l /usr/bin/tee "$2" >/dev/null 2>&1; then echo may:sudo
else echo may:no; fi"#;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WriteAccess {
    Direct,
    Sudo,
    /// The account runs no commands, as when it is confined to SFTP.
    Unknown,
}

impl Client {
    /// Succeeds if [`Client::run`] would be allowed to run `argv`. Give the arguments too:
    /// a sudoers rule may name them.
    pub async fn may_run(&self, node: &str, argv: &[&str]) -> Result<(), Error> {
        let connection = self.connection(node).await?;
        match connection.ask(MAY_RUN, argv).await?.as_deref() {
            Some("yes") => Ok(()),
            _ => Err(connection.sudo_refusal(argv)),
        }
    }

    /// The text of a file of up to 1 MiB, if the user may read it without sudo.
    pub async fn read_text(&self, node: &str, path: &str) -> Result<Option<String>, Error> {
        let output = self
            .connection(node)
            .await?
            .script(r#"exec cat "$1""#, &[path], stream::empty().boxed())
            .await?;
        Ok(
            (output.status == Some(0) && !output.stdout.contains(char::REPLACEMENT_CHARACTER))
                .then_some(output.stdout),
        )
    }

    /// How [`Client::upload`] would write the file, or the error that it would end in.
    pub async fn write_access(
        &self,
        node: &str,
        destination: &Destination,
    ) -> Result<WriteAccess, Error> {
        let connection = self.connection(node).await?;
        let path = destination.path();
        let directory = &destination.directory;
        // The first answer about a directory is awaited by all, since it often holds for all.
        let mut known = connection.open_directories.lock().await;
        let answer = match known.get(directory) {
            Some(true) => return Ok(WriteAccess::Direct),
            Some(false) => {
                drop(known);
                connection.ask(MAY_WRITE, &[directory, &path]).await?
            }
            None => {
                let answer = connection.ask(MAY_WRITE, &[directory, &path]).await?;
                known.insert(directory.clone(), answer.as_deref() == Some("all"));
                drop(known);
                answer
            }
        };
        match answer.as_deref() {
            None => Ok(WriteAccess::Unknown),
            Some("all" | "direct") => Ok(WriteAccess::Direct),
            Some("sudo") if !destination.sftp_only => {
                if let Some(mode) = destination.mode {
                    self.may_run(node, &["chmod", &format!("{mode:04o}"), &path])
                        .await?;
                }
                Ok(WriteAccess::Sudo)
            }
            Some(_) => Err(connection.not_writable(destination)),
        }
    }
}

impl Connection {
    async fn ask(&self, script: &'static str, arguments: &[&str]) -> Result<Option<String>, Error> {
        let output = self
            .script(script, arguments, stream::empty().boxed())
            .await?;
        if output.status.is_none() {
            return Err(self.broken(output.ending()));
        }
        Ok(output
            .stdout
            .rsplit_once("may:")
            .map(|(_, answer)| answer.trim().to_owned()))
    }

    pub fn not_writable(&self, destination: &Destination) -> Error {
        let (user, directory) = (self.login.user.clone(), destination.directory.clone());
        let (how, fix) = if destination.sftp_only {
            (
                "and `upload_mode = \"sftp\"` rules out sudo",
                // Proxmox removes the directory with its last file, and makes it anew as root.
                format!(
                    "touch {0}/.keep && chown {1} {0}",
                    quote(&directory),
                    quote(&user)
                ),
            )
        } else {
            let rule = format!("/usr/bin/tee ^{}$", any_file_in(&directory));
            (
                "neither directly nor through `sudo tee` without a password",
                grant_sudo(&user, &rule),
            )
        };
        Error::NotWritable {
            node: self.login.node.clone(),
            user,
            directory,
            how,
            fix,
        }
    }
}
