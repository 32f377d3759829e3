//! What `~/.ssh/config` says of a host's keys and keep-alives.

const KEEPALIVE_SECONDS: u64 = 5;
const KEEPALIVES_MISSED: u64 = 3;

/// Each as it is written.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct HostOptions {
    /// What one would type after `ssh`.
    pub name: String,
    pub proxy_jump: String,
    pub strict_host_key_checking: Option<String>,
    pub user_known_hosts: Option<Vec<String>>,
    pub global_known_hosts: Option<Vec<String>>,
    pub host_key_alias: Option<String>,
    pub alive_interval: Option<u64>,
    pub alive_count: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Strictness {
    OnlyKnown,
    AcceptNew,
    AcceptChanged,
}

impl HostOptions {
    pub fn strictness(&self) -> Result<Strictness, String> {
        let written = self.strict_host_key_checking.as_deref();
        match written.map(str::to_ascii_lowercase).as_deref() {
            // There is nobody to ask, and `ssh` then refuses too.
            Some("yes" | "true" | "ask") => Ok(Strictness::OnlyKnown),
            None | Some("accept-new") => Ok(Strictness::AcceptNew),
            Some("no" | "off" | "false") => Ok(Strictness::AcceptChanged),
            Some(other) => Err(format!(
                "`StrictHostKeyChecking {other}` in ~/.ssh/config is not yes, ask, accept-new, no or off"
            )),
        }
    }

    pub fn keepalive_seconds(&self) -> u64 {
        let written = self.alive_interval.filter(|seconds| *seconds > 0);
        written.unwrap_or(KEEPALIVE_SECONDS)
    }

    /// After this much silence the connection is taken for lost.
    pub fn silence_seconds(&self) -> u64 {
        let written = self.alive_count.filter(|count| *count > 0);
        let intervals = written.unwrap_or(KEEPALIVES_MISSED).saturating_add(1);
        self.keepalive_seconds().saturating_mul(intervals)
    }
}
