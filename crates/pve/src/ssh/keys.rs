//! Private keys, and the agent that holds others.

use russh::keys::agent::client::{AgentClient, AgentStream};
use russh::keys::{HashAlg, PrivateKey, PublicKey};

/// Never quotes the key's text.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum KeyError {
    #[error("this is a public key; give the private one, which is the file without `.pub`")]
    Public,
    #[error("this is not the text of a key; to read a key from a path, use `file(\"…\")`")]
    NotKeyText,
    #[error(
        "the key is encrypted; set `private_key_passphrase` or PROXMOX_VE_SSH_PRIVATE_KEY_PASSPHRASE"
    )]
    NeedsPassphrase,
    #[error("the passphrase does not open the key")]
    WrongPassphrase,
    #[error(
        "the key is damaged, or is not an Ed25519, ECDSA or RSA key in OpenSSH, PEM or PuTTY form"
    )]
    Malformed,
}

/// Reads a key in OpenSSH, PEM or PuTTY form, however an editor or a heredoc has dressed it.
pub fn parse_private_key(text: &str, passphrase: Option<&str>) -> Result<PrivateKey, KeyError> {
    let text = text.trim_start_matches('\u{feff}').trim();
    // A PuTTY key's comment is signed, and may be empty or end in a space.
    let lines = text.lines().map(|line| match line.trim_start() {
        comment if comment.starts_with("Comment: ") => comment,
        line => line.trim_end(),
    });
    let text = lines.collect::<Vec<_>>().join("\n") + "\n";

    if PublicKey::from_openssh(text.trim()).is_ok() || text.contains(" PUBLIC KEY") {
        return Err(KeyError::Public);
    }
    if !text.contains("-----BEGIN ") && !text.starts_with("PuTTY-User-Key-File-") {
        return Err(KeyError::NotKeyText);
    }
    // One passphrase serves every key, so a key that has none must not be given it.
    let unopened = match russh::keys::decode_secret_key(&text, None) {
        Ok(key) => return Ok(key),
        Err(error) => error,
    };
    let encrypted = matches!(unopened, russh::keys::Error::KeyIsEncrypted)
        || text.contains("ENCRYPTED")
        || text.contains("Encryption: aes");
    match passphrase {
        _ if !encrypted => Err(KeyError::Malformed),
        None => Err(KeyError::NeedsPassphrase),
        Some(_) => {
            russh::keys::decode_secret_key(&text, passphrase).map_err(|_| KeyError::WrongPassphrase)
        }
    }
}

/// A key as `ssh-add -l` shows it.
pub fn describe(key: &PublicKey) -> String {
    format!("{} {}", key.algorithm(), key.fingerprint(HashAlg::Sha256))
}

pub type Agent = AgentClient<Box<dyn AgentStream + Send + Unpin>>;

#[cfg(unix)]
pub async fn connect_agent(socket: Option<&str>) -> Result<Agent, String> {
    let socket = socket.ok_or("none is running (SSH_AUTH_SOCK is not set)")?;
    let agent = AgentClient::connect_uds(socket).await;
    agent
        .map(AgentClient::dynamic)
        .map_err(|error| format!("cannot reach {socket}: {error}"))
}

#[cfg(windows)]
pub async fn connect_agent(socket: Option<&str>) -> Result<Agent, String> {
    let pipe = socket.unwrap_or(r"\\.\pipe\openssh-ssh-agent");
    let agent = AgentClient::connect_named_pipe(pipe).await;
    agent
        .map(AgentClient::dynamic)
        .map_err(|error| format!("cannot reach {pipe}: {error}"))
}

#[cfg(test)]
mod tests {
    use std::path::Path;
    use std::process::Command;

    use super::*;

    fn run(directory: &Path, command: &str) {
        let output = Command::new("sh")
            .args(["-c", command])
            .current_dir(directory)
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "{command} (needs openssh-client and putty-tools): {output:?}"
        );
    }

    #[test]
    fn every_form_of_key_opens_however_it_was_saved() {
        let putty = "ssh-keygen -q -t ed25519 -N '' -C '' -f base && echo sésame > pass && puttygen base -o key";
        let forms = [
            ("ssh-keygen -q -t ed25519 -N '' -f key".to_owned(), false),
            (
                "ssh-keygen -q -t ed25519 -a 1 -N sésame -f key".to_owned(),
                true,
            ),
            (
                "ssh-keygen -q -t rsa -b 2048 -m PEM -N '' -f key".to_owned(),
                false,
            ),
            (
                "ssh-keygen -q -t rsa -b 2048 -m PEM -N sésame -f key".to_owned(),
                true,
            ),
            (
                "ssh-keygen -q -t ecdsa -m PEM -N '' -f key".to_owned(),
                false,
            ),
            (
                "ssh-keygen -q -t ecdsa -m PKCS8 -N '' -f key".to_owned(),
                false,
            ),
            (
                "ssh-keygen -q -t ecdsa -m PKCS8 -N sésame -f key".to_owned(),
                true,
            ),
            (format!("{putty} --ppk-param version=2"), false),
            (format!("{putty} --ppk-param version=3"), false),
            (
                format!("{putty} -P --new-passphrase pass --ppk-param version=2"),
                true,
            ),
            (
                format!(
                    "{putty} -P --new-passphrase pass --ppk-param version=3,memory=64,passes=1"
                ),
                true,
            ),
        ];
        for (command, encrypted) in forms {
            let directory = tempfile::tempdir().unwrap();
            run(directory.path(), &command);
            let read = |name: &str| std::fs::read_to_string(directory.path().join(name));
            let text = read("key").unwrap();
            let public =
                PublicKey::from_openssh(read("key.pub").or(read("base.pub")).unwrap().trim())
                    .unwrap();

            let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
            let indented = format!("\n  {}", text.replace('\n', "\n  "));
            for saved in [text.as_str(), text.trim_end(), &windows, &indented] {
                let key = parse_private_key(saved, Some("sésame"))
                    .unwrap_or_else(|e| panic!("{command}: {e}"));
                assert_eq!(key.public_key().key_data(), public.key_data(), "{command}");
            }
            if encrypted {
                assert_eq!(
                    parse_private_key(&text, None).err(),
                    Some(KeyError::NeedsPassphrase),
                    "{command}"
                );
                assert_eq!(
                    parse_private_key(&text, Some("no")).err(),
                    Some(KeyError::WrongPassphrase),
                    "{command}"
                );
            }
            assert_eq!(
                parse_private_key(&public.to_openssh().unwrap(), None).err(),
                Some(KeyError::Public)
            );
        }
    }

    #[test]
    fn text_that_is_no_key_is_named_for_what_it_is() {
        let cut_short = "-----BEGIN OPENSSH PRIVATE KEY-----\nb3BlbnNzaC1rZXk=\n-----END OPENSSH PRIVATE KEY-----";
        for (text, expected) in [
            ("~/.ssh/id_ed25519", KeyError::NotKeyText),
            (cut_short, KeyError::Malformed),
            (
                "PuTTY-User-Key-File-3: ssh-ed25519\nEncryption: none\n",
                KeyError::Malformed,
            ),
        ] {
            assert_eq!(
                parse_private_key(text, None).err(),
                Some(expected),
                "{text}"
            );
        }
    }
}
