//! Refuses the SSH keys that Proxmox would, which it checks only as it makes or changes the guest.
//!
//! At plan and not at validation, where bpg lets a module's placeholder pass.

use base64::prelude::{BASE64_STANDARD, Engine};
use tfplugin::{Diagnostic, Plan, Value};

use super::common::lines;

const PATH: &str = "initialization.0.user_account.0.keys";

/// By its framing alone, so that any kind passes that the node's `ssh-keygen` may know.
fn is_key(kind: &str, encoded: &str) -> bool {
    let blob = BASE64_STANDARD.decode(encoded).unwrap_or_default();
    let (mut fields, mut rest) = (Vec::new(), &blob[..]);
    while let Some((length, tail)) = rest.split_first_chunk()
        && let Some((field, tail)) = tail.split_at_checked(u32::from_be_bytes(*length) as usize)
    {
        fields.push(field);
        rest = tail;
    }
    // A certificate also has numbers, which carry no length.
    let is_whole = rest.is_empty() || kind.contains("-cert-");
    fields.len() > 1 && fields[0] == kind.as_bytes() && is_whole
}

/// Options may come before the key, and a comment after it.
fn holds_key(line: &str) -> bool {
    let words = Vec::from_iter(line.split_whitespace());
    words.windows(2).any(|pair| is_key(pair[0], pair[1]))
}

fn first_invalid(keys: &Value) -> Option<usize> {
    let mut lines = keys
        .strings()
        .flat_map(lines)
        .filter(|it| !it.starts_with('#'));
    lines.position(|line| !holds_key(line))
}

pub(super) fn check(plan: &Plan) -> Option<Diagnostic> {
    let keys = Some(plan.planned.at(PATH)).filter(|it| *it != plan.prior.at(PATH))?;
    // The line is not shown: it may be part of a private key.
    let number = first_invalid(keys)? + 1;
    let detail = format!(
        "Each line must be a whole public key in OpenSSH's form, such as `ssh-ed25519 AAAA… comment`. Number {number} is not."
    );
    Some(Diagnostic::error("Invalid keys", detail).at(PATH))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const KEY: &str = "AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl";

    #[test]
    fn a_key_may_have_options_and_a_comment_but_not_another_kind() {
        assert!(holds_key(&format!("no-pty ssh-ed25519 {KEY} me at home")));
        assert!(!holds_key(&format!("ssh-rsa {KEY}")) && !holds_key(KEY));
    }

    #[test]
    fn a_byte_order_mark_may_come_before_a_key_a_comment_or_a_blank_line() {
        for lead in ["", "# mine\r\n", "\r\n"] {
            let keys = Value::list([format!("\u{feff}{lead}ssh-ed25519 {KEY}")]);
            assert_eq!(first_invalid(&keys), None, "{lead:?}");
        }
    }

    proptest! {
        #[test]
        fn no_part_of_a_key_passes(length in 0..KEY.len(), tail in "( .{0,9})?") {
            let line = format!("ssh-ed25519 {}{tail}", &KEY[..length]);
            prop_assert!(!holds_key(&line));
        }
    }
}
