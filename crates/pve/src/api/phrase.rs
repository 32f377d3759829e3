//! Proxmox has no error codes. This table holds each phrase that we rely on, with the statuses that
//! it comes with and the file of Proxmox that says it.

/// Of a reply, whatever its status, or of a task.
const ANY: &[u16] = &[];
/// Only these prove that something is not there. A 403 or a 595 proves nothing, whatever it says.
const ABSENT: &[u16] = &[400, 404, 500];
const FORBIDDEN: &[u16] = &[403];
const SERVER: &[u16] = &[500];
const PROXY: &[u16] = &[596];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phrase<'a> {
    /// The call did all that comes before its task, and the task never ran.
    NoWorker,
    Locked,
    Stale,
    AlreadyExists,

    /// Also said of a guest that is on another node.
    NoSuchGuest,
    /// What a stop or a shutdown says instead.
    GuestLeftNode,
    /// A leftover volume "already exists" too, and is not meant.
    IdTaken(u32),
    AlreadyRunning,
    NotRunning,
    HotplugFailed,
    /// The guest has an HA entry or a replication job.
    NeedsPurge,
    /// A clone cannot be made on the other node.
    StorageNotOnTarget,

    AgentDown,
    AgentTimedOut,
    /// The VM is off, or has none configured.
    NoAgentToAsk,
    /// Proxmox 8 asks for another privilege than 9.
    AgentNeedsMonitor,
    NoSuchGuestFile,
    CommandBlocked,
    NoSuchProgram,
    /// The daemon dropped the connection to the proxy.
    BrokenPipe,

    NoSuchStorage(&'a str),
    /// Said of the one that the request names.
    NoSuchStorageDefinition,
    NoSuchCephPool,
    FileInTheWay,

    NoSuchPool,
    AlreadyInPool,
    NotInPool,
    NoSuchUser,
    /// A token ends with its user.
    NoSuchToken,
    NoSuchGroupOrRole,

    NoSuchInterface,
    /// Another reload of the network is running.
    ReloadIsBusy,
    NoSuchSecurityGroup,
    NoSuchIpSet,
    NoSuchAlias,
    /// This option of a rule names a set that is not there.
    UnknownSetIn(&'a str),

    NoSuchHaResource,
    /// Proxmox 9 speaks of the migration exactly when there is no group at all.
    NoSuchHaGroup,
    NoSuchHaRule,
    NoSuchMapping,
    NoSuchSdnObject,
    /// Or the node in it.
    NoSuchFabric,
    NoSuchAcmeAccount,
    NoSuchAcmePlugin,
    NoSuchJob,
    NoSuchRealm,
    NoSuchMetricServer,
    /// A write to a section that is not there has tripped over its missing type.
    NoType,
}

impl Phrase<'_> {
    /// In a pattern, `*` is any text, and `{}` is the variant's value.
    fn wording(self) -> (&'static [u16], &'static [&'static str]) {
        match self {
            // RESTEnvironment.pm
            Self::NoWorker => (
                SERVER,
                &[
                    "start worker failed",
                    "starting worker failed",
                    "unable to fork worker",
                ],
            ),
            // Tools.pm, Cluster.pm, AbstractConfig.pm, Network/SDN.pm
            Self::Locked => (
                ANY,
                &[
                    "can't lock file*got timeout",
                    "got lock request timeout",
                    "is locked (",
                    "invalid lock token provided",
                ],
            ),
            // API2/Qemu.pm, Tools.pm
            Self::Stale => (
                ANY,
                &[
                    "checksum mismatch (file change",
                    "detected modified configuration",
                ],
            ),
            // each create call
            Self::AlreadyExists => (ANY, &["already exists", "already defined"]),

            // AbstractConfig.pm
            Self::NoSuchGuest => (ANY, &["does not exist"]),
            // QemuConfig.pm
            Self::GuestLeftNode => (ANY, &["unable to find configuration file"]),
            // Cluster.pm, API2/Qemu.pm
            Self::IdTaken(_) => (
                ANY,
                &[
                    " {} already exists",
                    "config file already exists",
                    "File exists",
                ],
            ),
            // API2/Qemu.pm, API2/LXC/Status.pm
            Self::AlreadyRunning => (ANY, &["already running"]),
            // QemuServer/Helpers.pm, API2/LXC/Status.pm
            Self::NotRunning => (ANY, &["not running"]),
            // QemuServer.pm
            Self::HotplugFailed => (ANY, &["hotplug problem"]),
            // API2/Qemu.pm, API2/LXC.pm, ReplicationConfig.pm
            Self::NeedsPurge => (
                ANY,
                &["purge parameter not set", "There is a replication job"],
            ),
            // API2/Qemu.pm, API2/LXC.pm, Storage.pm
            Self::StorageNotOnTarget => (
                ANY,
                &[
                    "uses local storage",
                    "non-shared storage",
                    "is not available on node",
                ],
            ),

            // QemuServer/Agent.pm
            Self::AgentDown => (ANY, &["guest agent is not running"]),
            // QMPClient.pm
            Self::AgentTimedOut => (ANY, &["got timeout"]),
            // QemuServer/Agent.pm
            Self::NoAgentToAsk => (ANY, &["is not running", "No QEMU guest agent"]),
            // API2/Qemu/Agent.pm
            Self::AgentNeedsMonitor => (FORBIDDEN, &["VM.Monitor"]),
            // QEMU's agent on Linux and on Windows
            Self::NoSuchGuestFile => (ANY, &["No such file", "cannot find the"]),
            // QEMU's agent
            Self::CommandBlocked => (ANY, &["has been disabled", "is not allowed"]),
            // QEMU's agent
            Self::NoSuchProgram => (ANY, &["Failed to execute"]),
            // APIServer/AnyEvent.pm
            Self::BrokenPipe => (PROXY, &["Broken pipe"]),

            // Storage.pm
            Self::NoSuchStorage(_) => (ABSENT, &["storage '{}' does not exist"]),
            Self::NoSuchStorageDefinition => (ABSENT, &["storage '*' does not exist"]),
            // Ceph's monitor, to a call or in a task
            Self::NoSuchCephPool => (ANY, &["unrecognized pool"]),
            // proxmox-ve-config's sdn/fabric
            Self::NoSuchFabric => (
                ABSENT,
                &[
                    "does not exist in configuration",
                    "does not exist in fabric",
                ],
            ),
            // Tools.pm, API2/Storage/Status.pm
            Self::FileInTheWay => (
                ANY,
                &[
                    "refusing to override existing file",
                    "checksum mismatch*, aborting",
                ],
            ),

            // API2/Pool.pm
            Self::NoSuchPool => (ABSENT, &["pool '*' does not exist"]),
            // API2/Pool.pm
            Self::AlreadyInPool => (ANY, &["is already a pool member"]),
            // API2/Pool.pm
            Self::NotInPool => (ANY, &["is not a pool member"]),
            // AccessControl.pm
            Self::NoSuchUser => (ABSENT, &["no such user"]),
            // AccessControl.pm
            Self::NoSuchToken => (ABSENT, &["no such token", "no such user"]),
            // API2/Group.pm, API2/Role.pm, API2/ACL.pm
            Self::NoSuchGroupOrRole => (ABSENT, &["' does not exist"]),

            // API2/Network.pm
            Self::NoSuchInterface => (ABSENT, &["interface does not exist"]),
            // ifupdown2
            Self::ReloadIsBusy => (ANY, &["exit code 89"]),
            // API2/Firewall/Rules.pm
            Self::NoSuchSecurityGroup => (ABSENT, &["no such security group"]),
            // API2/Firewall/IPSet.pm
            Self::NoSuchIpSet => (ABSENT, &["no such IPSet"]),
            // API2/Firewall/Aliases.pm
            Self::NoSuchAlias => (ABSENT, &["no such alias"]),
            // Firewall.pm
            Self::UnknownSetIn(_) => (ANY, &["{}: no such ipset"]),

            // API2/HA/Resources.pm
            Self::NoSuchHaResource => (ABSENT, &["no such resource", "not HA managed"]),
            // API2/HA/Groups.pm
            Self::NoSuchHaGroup => (ABSENT, &["no such ha group", "have been migrated to rules"]),
            // API2/HA/Rules.pm
            Self::NoSuchHaRule => (ABSENT, &["no such ha rule"]),
            // API2/Cluster/Mapping/*.pm
            Self::NoSuchMapping => (ABSENT, &["' not found"]),
            // Network/SDN/Zones.pm
            Self::NoSuchSdnObject => (ABSENT, &["sdn *'*' does not exist"]),
            // API2/Backup.pm, API2/ReplicationConfig.pm
            Self::NoSuchJob => (
                ABSENT,
                &[
                    "No such job '",
                    "no such job '",
                    "no such vzdump job",
                    "no such replication job",
                ],
            ),
            // SectionConfig.pm
            Self::NoType => (SERVER, &["cannot lookup undefined type"]),
            // API2/Domains.pm
            Self::NoSuchRealm => (ABSENT, &["domain '*' does not exist"]),
            // API2/Cluster/MetricServer.pm
            Self::NoSuchMetricServer => (
                ABSENT,
                &["status server entry '*' does not exist", "no such server '"],
            ),
            // API2/ACMEPlugin.pm
            Self::NoSuchAcmePlugin => (
                ABSENT,
                &[
                    "ACME plugin '*' not defined",
                    "ACME plugin ID '*' does not exist",
                ],
            ),
            // API2/ACMEAccount.pm
            Self::NoSuchAcmeAccount => (ABSENT, &["ACME account config file '*' does not exist"]),
        }
    }

    /// `status` is `None` for the outcome of a task, which fails as a call does with a 500.
    pub(super) fn is_in(self, status: Option<u16>, text: &str) -> bool {
        let (statuses, patterns) = self.wording();
        let subject = match self {
            Self::IdTaken(vmid) => vmid.to_string(),
            Self::NoSuchStorage(name) | Self::UnknownSetIn(name) => name.to_owned(),
            _ => String::new(),
        };
        let says = |pattern: &&str| {
            let mut parts = pattern.split('*').map(|part| part.replace("{}", &subject));
            parts
                .try_fold(text, |rest, part| Some(rest.split_once(&part)?.1))
                .is_some()
        };
        (statuses.is_empty() || statuses.contains(&status.unwrap_or(500)))
            && patterns.iter().any(says)
    }
}

#[cfg(test)]
mod tests {
    use super::Phrase::*;

    #[test]
    fn a_phrase_needs_its_status_its_subject_and_its_parts_in_order() {
        let gone = "storage 'a*' does not exist";
        for (phrase, status, text, expected) in [
            (NoSuchStorage("a*"), Some(500), gone, true),
            (NoSuchStorage("a*"), None, gone, true),
            (NoSuchStorage("a*"), Some(403), gone, false),
            (NoSuchStorage("a*"), Some(595), gone, false),
            (
                NoSuchStorage("a*"),
                Some(500),
                "storage 'ab' does not exist",
                false,
            ),
            (NoSuchPool, Some(500), gone, false),
            (IdTaken(100), Some(500), "VM 100 already exists", true),
            (IdTaken(100), Some(500), "VM 1100 already exists", false),
            (
                IdTaken(100),
                None,
                "volume vm-100-disk-0 already exists",
                false,
            ),
            (Locked, None, "can't lock file '/x' - got timeout", true),
            (Locked, None, "got timeout, so can't lock file", false),
        ] {
            assert_eq!(phrase.is_in(status, text), expected, "{phrase:?} {text}");
        }
    }
}
