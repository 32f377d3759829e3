//! The words of a command on a node.

/// fish reads a backslash as an escape even between single quotes, so backslashes, like single
/// quotes, go between double quotes.
pub fn quote(argument: &str) -> String {
    if !argument.is_empty()
        && argument
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_-./:".contains(c))
    {
        return argument.to_owned();
    }
    let inner = argument
        .replace('\'', r#"'"'"'"#)
        .replace('\\', r#"'"\\"'"#);
    format!("'{inner}'")
}
/// As a sudoers entry for bpg names them.
pub const QM: &str = "/usr/sbin/qm";
pub const PVESM: &str = "/usr/sbin/pvesm";
