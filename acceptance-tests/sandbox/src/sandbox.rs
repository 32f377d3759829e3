//! The handle that a test holds.

use crate::{
    Error, Fault, Options, Request, Volume, When,
    access::{Grant, ROOT_PASSWORD, Subject, Token, User},
    cluster::Cluster,
    dispatch::{Incoming, POLL_INTERVAL, Shared},
    params::Params,
    schema::Schema,
    server::{Authority, Listener},
};
use anyhow::ensure;
use serde_json::Value;
use std::{
    collections::BTreeMap,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};
use tempfile::TempDir;
use tokio::runtime::Runtime;

const FIRST_NODE: &str = "pve1";

/// A running cluster, stopped on drop. Every method blocks, so none may be called from async code. A method that
/// is given a node, storage or privilege that does not exist panics, as that is a mistake in the test.
///
/// Each node has the bridge `vmbr0` and the storages `local` (a directory, for files), `local-lvm` (thin LVM),
/// `local-zfs`, and `shared` (NFS, for everything).
pub struct Sandbox {
    runtime: Runtime,
    pub(crate) shared: Arc<Shared>,
    listeners: Mutex<BTreeMap<String, Listener>>,
    ca_pem: String,
    token: String,
    _scratch: Option<TempDir>,
}

/// A user with a password and a token that has the user's privileges.
#[derive(Clone, Debug)]
pub struct Account {
    /// `name@pve`.
    pub user: String,
    pub password: String,
    /// `name@pve!token=secret`.
    pub token: String,
    /// The role that the user has on `/`, named like the user.
    pub role: String,
}

impl Sandbox {
    pub fn start(options: Options) -> anyhow::Result<Self> {
        ensure!(options.nodes > 0, "a cluster needs at least one node");
        ensure!(
            options.workers != Some(0),
            "a node needs at least one worker"
        );
        let schema = options.schema.as_deref().map(Schema::load).transpose()?;
        let (directory, scratch) = match &options.directory {
            Some(directory) => (std::path::absolute(directory)?, None),
            None => TempDir::with_prefix("pve-sandbox-")
                .map(|scratch| (scratch.path().to_owned(), Some(scratch)))?,
        };
        let mut cluster = Cluster::new(options, &directory)?;
        let authority = Authority::new()?;
        let mut listeners = BTreeMap::new();
        for (name, node) in &mut cluster.nodes {
            let (tls, fingerprint) = authority.acceptor(name)?;
            node.fingerprint = fingerprint;
            listeners.insert(name.clone(), Listener::bind(name, tls)?);
        }
        let token = add_account(&mut cluster, "terraform", "Administrator").token;
        let shared = Arc::new(Shared::new(cluster, schema));
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(2)
            .enable_all()
            .build()?;
        runtime.block_on(async {
            listeners
                .values_mut()
                .try_for_each(|listener| listener.open(&shared))
        })?;
        Ok(Self {
            runtime,
            shared,
            listeners: Mutex::new(listeners),
            ca_pem: authority.pem(),
            token,
            _scratch: scratch,
        })
    }

    fn listeners(&self) -> MutexGuard<'_, BTreeMap<String, Listener>> {
        self.listeners
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    pub fn nodes(&self) -> Vec<String> {
        self.listeners().keys().cloned().collect()
    }

    /// `https://127.0.0.1:port/` of `pve1`.
    pub fn endpoint(&self) -> String {
        self.endpoint_of(FIRST_NODE)
    }

    pub fn endpoint_of(&self, node: &str) -> String {
        format!("https://{}/", self.listeners()[node].address)
    }

    /// The authority that signed every node's certificate.
    pub fn ca_pem(&self) -> &str {
        &self.ca_pem
    }

    /// The SHA-256 fingerprint of `pve1`'s certificate, as `AB:CD:…`.
    pub fn fingerprint(&self) -> String {
        self.fingerprint_of(FIRST_NODE)
    }

    pub fn fingerprint_of(&self, node: &str) -> String {
        self.shared.cluster().nodes[node].fingerprint.clone()
    }

    /// `terraform@pve!token=secret`, an Administrator. Like every token, it fails root-only checks.
    pub fn token(&self) -> &str {
        &self.token
    }

    /// The password of `root@pam`.
    pub fn root_password(&self) -> &str {
        ROOT_PASSWORD
    }

    /// The real directory of `local` or `shared`, with `snippets`, `template/iso` and so on inside.
    pub fn storage_path(&self, storage: &str) -> PathBuf {
        PathBuf::from(&self.shared.cluster().storages[storage].config["path"])
    }

    /// Every guest disk in the cluster, whether or not a guest refers to it.
    pub fn volumes(&self) -> Vec<Volume> {
        self.shared.cluster().volumes.clone()
    }

    /// Every node starts with 256 GiB. An eighth shows as used, whatever runs there, and no start fails for want of it.
    pub fn set_node_memory(&self, node: &str, bytes: u64) {
        let mut cluster = self.shared.cluster();
        cluster.nodes.get_mut(node).expect("the node exists").memory = bytes;
    }

    /// Calls the API as `root@pam` and returns `data`. `params` is a JSON object, or null. If the call starts a
    /// task, this waits for it and returns its error. It is not recorded, and meets no latency, fault or outage.
    pub fn api(&self, method: &str, path: &str, params: Value) -> Result<Value, Error> {
        let (path, query) = path.split_once('?').unwrap_or((path, ""));
        let mut sent = Params::default();
        sent.add_form(query.as_bytes());
        sent.add_json(&params);
        let incoming = Incoming {
            method: method.to_owned(),
            path: path.to_owned(),
            params: sent,
            received_by: FIRST_NODE.to_owned(),
            credentials: None,
            upload: None,
        };
        self.runtime.block_on(async {
            let data = self.shared.answer(&incoming, &None).await?["data"].take();
            while let Some(upid) = data.as_str().filter(|text| text.starts_with("UPID:")) {
                let outcome = self.shared.cluster().tasks.outcome(upid);
                match outcome {
                    Some(outcome) => return outcome.map(|()| data),
                    None => tokio::time::sleep(POLL_INTERVAL).await,
                }
            }
            Ok(data)
        })
    }

    /// Makes `name@pve` with exactly these privileges on `/`. For an existing name, replaces its privileges.
    pub fn account(&self, name: &str, privileges: &[&str]) -> Account {
        let mut cluster = self.shared.cluster();
        for privilege in privileges {
            assert!(
                cluster.access.all_privileges().contains(*privilege),
                "this release has no privilege {privilege}"
            );
        }
        cluster.access.roles.insert(
            name.to_owned(),
            privileges
                .iter()
                .map(|privilege| privilege.to_string())
                .collect(),
        );
        add_account(&mut cluster, name, name)
    }

    /// Like [`Self::account`], with every privilege but these.
    pub fn account_without(&self, name: &str, missing: &[&str]) -> Account {
        let mut all = self.shared.cluster().access.all_privileges().clone();
        for privilege in missing {
            assert!(
                all.remove(*privilege),
                "this release has no privilege {privilege}"
            );
        }
        self.account(name, &all.iter().map(String::as_str).collect::<Vec<_>>())
    }

    /// The requests that came over HTTPS, in order of arrival.
    pub fn requests(&self) -> Vec<Request> {
        self.shared.traffic().requests.values().cloned().collect()
    }

    pub fn clear_requests(&self) {
        self.shared.traffic().requests.clear();
    }

    /// If several rules hit one request, the oldest decides its fault.
    pub fn inject(&self, when: When, fault: Fault) {
        self.shared.traffic().faults.push((when, fault));
    }

    /// Also lets paused requests go on, and resets hanging ones.
    pub fn clear_faults(&self) {
        let mut traffic = self.shared.traffic();
        traffic.faults.clear();
        traffic.faults_fired = 0;
        self.shared.faults_cleared.notify_waiters();
    }

    /// Whether a request has met a fault since the faults were last cleared, waiting up to `timeout` for one.
    pub fn wait_for_fault(&self, timeout: Duration) -> bool {
        wait(timeout, || self.shared.traffic().faults_fired > 0)
    }

    /// Whether every task ended within `timeout`.
    pub fn wait_for_tasks(&self, timeout: Duration) -> bool {
        wait(timeout, || self.shared.cluster().tasks.is_idle())
    }

    pub fn set_latency(&self, latency: Duration) {
        self.shared.cluster().options.latency = latency;
    }

    /// From now on no task starts within this time before another on its node ends.
    pub fn set_fork_time(&self, fork_time: Duration) {
        self.shared.cluster().tasks.fork_time = fork_time;
    }

    pub fn set_task_duration(&self, duration: Duration) {
        self.shared.cluster().options.task_duration = duration;
    }

    /// For one type of task, such as `qmclone`.
    pub fn set_task_duration_of(&self, task_type: &str, duration: Duration) {
        self.shared
            .cluster()
            .tasks
            .durations
            .insert(task_type.to_owned(), duration);
    }

    /// An offline node refuses connections, and the others answer 595 for it.
    pub fn set_online(&self, node: &str, online: bool) {
        let mut listeners = self.listeners();
        let listener = listeners.get_mut(node).expect("the node exists");
        self.shared
            .cluster()
            .nodes
            .entry(node.to_owned())
            .and_modify(|node| node.online = online);
        let switch = async {
            if online {
                listener.open(&self.shared)
            } else {
                listener.close().await
            }
        };
        self.runtime
            .block_on(switch)
            .expect("the node keeps its port");
    }

    pub fn set_server_id(&self, node: &str, id: &str) {
        let mut cluster = self.shared.cluster();
        cluster
            .nodes
            .get_mut(node)
            .expect("the node exists")
            .server_id = Some(id.to_owned());
    }

    /// Without quorum, reads work and writes to the cluster's configuration fail.
    pub fn set_quorum(&self, quorate: bool) {
        self.shared.cluster().quorate = quorate;
    }

    pub fn expire_tickets(&self) {
        self.shared.cluster().access.tickets.clear();
    }

    /// Brings the lagging fields of `/cluster/resources` up to date, as if the sampling interval had passed.
    pub fn sample_status(&self) {
        self.shared.cluster().sample_status();
    }
}

fn add_account(cluster: &mut Cluster, name: &str, role: &str) -> Account {
    let (id, password) = (format!("{name}@pve"), format!("{name}-sandbox-password"));
    let user = cluster
        .access
        .users
        .entry(id.clone())
        .or_insert_with(|| User {
            password: Some(password.clone()),
            ..User::default()
        });
    let token = Token::new(false);
    let token = format!(
        "{id}!token={}",
        user.tokens
            .entry("token".to_owned())
            .or_insert(token)
            .secret
    );
    cluster.access.acl.insert(
        Grant {
            path: "/".to_owned(),
            kind: Subject::User,
            subject: id.clone(),
            role: role.to_owned(),
        },
        true,
    );
    Account {
        user: id,
        password,
        token,
        role: role.to_owned(),
    }
}

fn wait(timeout: Duration, done: impl Fn() -> bool) -> bool {
    let give_up = Instant::now() + timeout;
    while !done() {
        if Instant::now() >= give_up {
            return false;
        }
        std::thread::sleep(POLL_INTERVAL);
    }
    true
}
