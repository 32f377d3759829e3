//! Runs a program on a node.
//!
//! SSH carries a line for the login shell, not an argv, so each argument is quoted in the one way
//! that sh, bash, zsh and fish all read alike.

use std::sync::Arc;

use bytes::Bytes;
use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::{self, BoxStream};
use russh::client::Msg;
use russh::{ChannelMsg, ChannelReadHalf, ChannelWriteHalf};

use super::connection::Connection;
use super::{Client, Error, quote};

/// Of each output stream, at most this much of the end is kept.
const MAX_OUTPUT: usize = 1 << 20;

/// Runs its arguments as they are for user id 0, whatever its name, and else through sudo.
const AS_ROOT: &str =
    r#"if [ "$(id -u)" = 0 ]; then exec "$@"; else LC_ALL=C exec sudo -n -- "$@"; fi"#;

#[derive(Default)]
pub struct Output {
    /// `None` if the program was killed or the connection lost.
    pub status: Option<u32>,
    pub stdout: String,
    pub stderr: String,
    /// Why the input did not all arrive.
    pub input_error: Option<String>,
    /// How the connection was lost, if it was.
    pub loss: Option<String>,
}

/// The bytes of a file. An error in it abandons the upload.
pub type Content = BoxStream<'static, std::io::Result<Bytes>>;

impl Output {
    /// Whether sudo is missing or said no, so that the program never ran. Scripts ask for
    /// its messages in English.
    pub fn sudo_refused(&self) -> bool {
        let signs = [
            "password is required",
            "authentication is required",
            "not allowed to",
            "sudoers",
            "sudo: not found",
        ];
        self.status != Some(0) && signs.iter().any(|sign| self.stderr.contains(sign))
    }

    pub fn ending(&self) -> String {
        match (self.status, &self.loss) {
            (Some(status), _) => format!("exit status {status}"),
            (None, Some(loss)) => loss.clone(),
            (None, None) => "it was killed".into(),
        }
    }
}

impl Client {
    /// Runs `argv` as root, through `sudo -n` for another user, and returns its standard output.
    /// It is never repeated, and has no deadline of its own: drop the future to give up on it.
    pub async fn run(&self, node: &str, argv: &[&str]) -> Result<String, Error> {
        self.run_with_input(node, argv, Bytes::new()).await
    }

    /// As [`Client::run`], with `input` as the program's standard input.
    pub async fn run_with_input(
        &self,
        node: &str,
        argv: &[&str],
        input: Bytes,
    ) -> Result<String, Error> {
        let connection = self.connection(node).await?;
        tracing::debug!("running on node {node}: {}", command_line(argv));
        let output = connection
            .script(AS_ROOT, argv, stream::iter([Ok(input)]).boxed())
            .await?;
        let (node, user) = (node.to_owned(), connection.login.user.clone());
        if output.status == Some(0) {
            Ok(output.stdout)
        } else if output.sudo_refused() {
            Err(connection.sudo_refusal(argv))
        } else if let (None, Some(loss)) = (output.status, output.loss.clone()) {
            Err(Error::Unfinished {
                node,
                command: command_line(argv),
                loss,
            })
        } else {
            let said = if output.stderr.trim().is_empty() {
                &output.stdout
            } else {
                &output.stderr
            };
            Err(Error::Command {
                node,
                user,
                command: command_line(argv),
                ending: output.ending(),
                stderr: said.trim().to_owned(),
            })
        }
    }
}

impl Connection {
    /// Runs a fixed POSIX shell script, to which users' text is only ever an argument.
    pub fn script<'a>(
        &'a self,
        script: &'static str,
        arguments: &'a [&'a str],
        input: Content,
    ) -> BoxFuture<'a, Result<Output, Error>> {
        Box::pin(async move {
            let line = command_line(&[&["/bin/sh", "-c", script, "sh"], arguments].concat());
            let (channel, _place) = self.command_channel().await?;
            let (reader, writer) = channel.split();
            let writer = ClosedOnDrop(Arc::new(writer));
            let input = begun(input).await?;
            writer
                .0
                .exec(true, line)
                .await
                .map_err(|error| self.broken(error))?;

            // A program that exits early stops reading, so its end must not wait for the input's.
            let mut collecting = std::pin::pin!(collect(reader));
            let output = tokio::select! {
                biased;
                fed = feed(&writer.0, input) => Output { input_error: fed.err(), ..collecting.await },
                output = &mut collecting => Output { input_error: Some("the program ended before its input".into()), ..output },
            };
            Ok(Output {
                loss: self.loss(),
                ..output
            })
        })
    }

    pub fn sudo_refusal(&self, argv: &[&str]) -> Error {
        let program = argv.first().copied().unwrap_or_default();
        let rule = match argv {
            // Without a fourth digit: a set-user-id file of root's would be root.
            ["chmod", _, path] => {
                let directory = path.rsplit_once('/').map_or("", |(directory, _)| directory);
                format!("/usr/bin/chmod ^0[0-7]{{3}} {}$", any_file_in(directory))
            }
            _ if program.starts_with('/') => program.to_owned(),
            _ => format!("/usr/bin/{program}"),
        };
        let (node, user) = (self.login.node.clone(), self.login.user.clone());
        Error::Sudo {
            fix: grant_sudo(&user, &rule),
            amounts_to_root: program != "chmod",
            node,
            user,
            program: program.to_owned(),
        }
    }
}

/// `input`, once its first bytes are at hand. No program should start on, and so truncate a file
/// for, a source that is dead or an upload that was given up while it waited.
pub async fn begun(mut input: Content) -> Result<Content, Error> {
    match input.next().await {
        Some(Err(error)) => Err(Error::Input(error.to_string())),
        Some(first) => Ok(stream::iter([first]).chain(input).boxed()),
        None => Ok(stream::empty().boxed()),
    }
}

/// A sudoers pattern. A `*` would also match `/` and spaces, and so any file at all.
pub fn any_file_in(directory: &str) -> String {
    let directory = regex_lite::escape(directory).replace(' ', "[[:space:]]");
    format!("{directory}/[^/[:space:]]+")
}

/// The command that lets `user` run `rule` through sudo.
pub fn grant_sudo(user: &str, rule: &str) -> String {
    format!(
        "echo {} >> /etc/sudoers.d/terraform",
        quote(&format!("{user} ALL=(root) NOPASSWD: {rule}"))
    )
}

/// Frees the server's session when the caller is cancelled.
struct ClosedOnDrop(Arc<ChannelWriteHalf<Msg>>);

impl Drop for ClosedOnDrop {
    fn drop(&mut self) {
        let writer = self.0.clone();
        tokio::spawn(async move { writer.close().await });
    }
}

async fn feed(writer: &ChannelWriteHalf<Msg>, mut input: Content) -> Result<(), String> {
    let sent = async {
        while let Some(chunk) = input.next().await {
            writer
                .data_bytes(chunk.map_err(|error| error.to_string())?)
                .await
                .map_err(|error| error.to_string())?;
        }
        Ok(())
    }
    .await;
    let ended = writer.eof().await.map_err(|error| error.to_string());
    sent.and(ended)
}

async fn collect(mut reader: ChannelReadHalf) -> Output {
    let (mut stdout, mut stderr, mut status) = (Vec::new(), Vec::new(), None);
    let keep = |kept: &mut Vec<u8>, data: &[u8]| {
        kept.extend_from_slice(data);
        kept.drain(..kept.len().saturating_sub(MAX_OUTPUT));
    };
    while let Some(message) = reader.wait().await {
        match message {
            ChannelMsg::Data { data } => keep(&mut stdout, &data),
            ChannelMsg::ExtendedData { data, .. } => keep(&mut stderr, &data),
            ChannelMsg::ExitStatus { exit_status } => status = Some(exit_status),
            ChannelMsg::Failure | ChannelMsg::Close => break,
            _ => {}
        }
    }
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Output {
        status,
        stdout: text(&stdout),
        stderr: text(&stderr),
        ..Output::default()
    }
}

fn command_line(argv: &[&str]) -> String {
    argv.iter()
        .map(|argument| quote(argument))
        .collect::<Vec<_>>()
        .join(" ")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::strategy::ValueTree;
    use proptest::test_runner::TestRunner;

    use super::*;

    #[test]
    fn every_login_shell_passes_arguments_through_unchanged() {
        let words = prop::collection::vec("[ -~\n\té日]{0,12}|['\\\\\"$]{1,5}", 400);
        let mut words = words
            .new_tree(&mut TestRunner::deterministic())
            .unwrap()
            .current();
        words.extend(["$(echo x)", "=ls", "~", "%self", "a\\", "", AS_ROOT].map(String::from));
        let argv: Vec<&str> = ["/usr/bin/env", "printf", "%s\\0"]
            .into_iter()
            .chain(words.iter().map(String::as_str))
            .collect();

        let home = tempfile::tempdir().unwrap();
        for shell in ["sh", "bash", "zsh", "fish"] {
            let mut command = std::process::Command::new(shell);
            command
                .args(["-c", &command_line(&argv)])
                .current_dir(&home)
                .env("HOME", home.path())
                .env("LC_ALL", "C.UTF-8");
            let output = command
                .output()
                .unwrap_or_else(|error| panic!("install {shell}: {error}"));
            let printed = String::from_utf8(output.stdout).unwrap();
            assert_eq!(
                printed.split_terminator('\0').collect::<Vec<_>>(),
                words,
                "{shell}"
            );
        }
    }
}
