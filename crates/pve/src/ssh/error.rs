//! What can go wrong over SSH, worded for the person who has to fix it.

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("The provider's `ssh` block has values that are known only after apply.")]
    Pending,

    #[error(
        "SSH to node {node} is not set up: there is no {missing}. An API token does not log in over SSH. \
         In the provider block, add `ssh {{ username = \"root\" }}` with `agent = true`, `private_key` or \
         `password`; or set PROXMOX_VE_SSH_USERNAME and PROXMOX_VE_SSH_PRIVATE_KEY; or give `Host {node}` \
         a User and an IdentityFile in ~/.ssh/config."
    )]
    NotConfigured { node: String, missing: &'static str },

    #[error(
        "Cannot log in to node {node} over SSH.\n{report}\n\
         The user and keys come from the provider's `ssh` block; \
         `node {{ name = \"{node}\", address = \"…\" }}` inside it sets the address."
    )]
    Login {
        node: String,
        /// For each route, what was tried and how it ended.
        report: String,
        /// No server gave a definite refusal, so another attempt may succeed.
        transient: bool,
    },

    #[error(
        "~/.ssh/config and the cluster give different ways to node {node}, and no host proved to be that node, \
         so nothing was written.\n{report}\n\
         If the entry in ~/.ssh/config is for another machine, rename it. To name the right host yourself, add \
         `node {{ name = \"{node}\", address = \"…\" }}` to the provider's `ssh` block; the address may be a `Host` of that file."
    )]
    Unproved { node: String, report: String },

    #[error("`{command}` may or may not have finished on node {node}, because {loss}")]
    Unfinished {
        node: String,
        command: String,
        loss: String,
    },

    #[error("`{command}` failed on node {node} as SSH user {user} ({ending}): {stderr}")]
    Command {
        node: String,
        user: String,
        command: String,
        ending: String,
        stderr: String,
    },

    #[error(
        "SSH user {user} may not run {program} through sudo without a password on node {node}. \
         {}As root on the node, run:\n  {fix}",
        if *amounts_to_root { "Allowing that amounts to making the user root. " } else { "" }
    )]
    Sudo {
        node: String,
        user: String,
        program: String,
        amounts_to_root: bool,
        fix: String,
    },

    #[error(
        "SSH user {user} may not write to {directory} on node {node}, {how}. As root on the node, run:\n  {fix}"
    )]
    NotWritable {
        node: String,
        user: String,
        directory: String,
        how: &'static str,
        fix: String,
    },

    #[error("Writing {path} on node {node} failed: {cause}")]
    Upload {
        node: String,
        path: String,
        cause: String,
        /// The file was being written in place, so what lies at `path` is not to be trusted.
        damaged: bool,
    },

    #[error("Nothing was sent: {0}")]
    Input(String),

    #[error("The SSH connection to node {node} failed: {cause}")]
    Connection { node: String, cause: String },
}

impl Error {
    /// Its text, less what an [`Error::Upload`] around it would repeat.
    pub(super) fn cause(self) -> String {
        match self {
            Self::Upload { cause, .. } => cause,
            other => other.to_string(),
        }
    }

    /// Whether trying again, with nothing changed, may succeed.
    pub fn is_transient(&self) -> bool {
        matches!(
            self,
            Self::Login {
                transient: true,
                ..
            } | Self::Connection { .. }
        )
    }
}
