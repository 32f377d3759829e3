//! A scratch project: its folder, its environment, and where its providers come from.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use pve_sandbox::Sandbox;
use tempfile::TempDir;

use crate::process::{isolated, read, scratch};
use crate::{Cli, ClosedPort, Consul, Run, Running, programs};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Provider {
    Proxmox,
    Consul,
    PuppetCa,
}

impl Provider {
    const ALL: [Self; 3] = [Self::Proxmox, Self::Consul, Self::PuppetCa];

    fn name(self) -> &'static str {
        match self {
            Self::Proxmox => "proxmox",
            Self::Consul => "consul",
            Self::PuppetCa => "puppetca",
        }
    }

    pub fn address(self) -> String {
        format!("terraform.local/pve/{}", self.name())
    }

    pub fn peer_address(self) -> String {
        let owner = match self {
            Self::Proxmox => "bpg",
            Self::Consul => "hashicorp",
            Self::PuppetCa => "camptocamp",
        };
        format!("registry.terraform.io/{owner}/{}", self.name())
    }
}

/// Runs `test` once on each CLI, or only on the one that `ACCEPTANCE_CLI` names.
pub fn on_both_clis(mut test: impl FnMut(Scenario)) {
    for cli in Cli::forced().map_or(vec![Cli::Terraform, Cli::Tofu], |cli| vec![cli]) {
        test(Scenario::on(cli));
    }
}

/// A project in a scratch folder, with a scratch `HOME` and none of the caller's environment.
///
/// Servers are passed in the providers' environment variables, so a configuration needs no
/// `provider` block, and one that has a block only states what differs. The providers come from
/// `dev_overrides`, which spares each scenario an `init` and each run a hash of the executable.
pub struct Scenario {
    cli: Cli,
    root: TempDir,
    env: RefCell<BTreeMap<String, String>>,
    /// The source of each provider that the project has used so far.
    sources: RefCell<BTreeMap<Provider, String>>,
    /// Stands in for the registries, and for the default addresses of Consul and Puppet, where a
    /// developer may run a real server.
    nowhere: ClosedPort,
}

impl Scenario {
    /// On the CLI that the test's name picks, and without TLS to the plugin, whose handshakes are a
    /// third of a short run. [`on`](Self::on) and [`on_both_clis`] keep it.
    #[allow(clippy::new_without_default)]
    pub fn new() -> Self {
        let scenario = Self::on(Cli::for_this_test());
        scenario.env("TF_DISABLE_PLUGIN_TLS", "1");
        scenario
    }

    pub fn on(cli: Cli) -> Self {
        let nowhere = ClosedPort::new();
        let env = [
            ("CHECKPOINT_DISABLE", "1"),
            ("TF_IN_AUTOMATION", "1"),
            ("TF_INPUT", "0"),
            ("TF_LOG", "warn"),
            // The CLIs are short-lived: collecting their garbage is a good part of their CPU time.
            ("GOGC", "400"),
            ("CONSUL_HTTP_ADDR", &nowhere.address()),
            ("PUPPETCA_URL", &format!("https://{}", nowhere.address())),
        ];
        let scenario = Self {
            cli,
            root: scratch("scenario"),
            env: RefCell::new(
                env.map(|(name, value)| (name.to_owned(), value.to_owned()))
                    .into(),
            ),
            sources: RefCell::default(),
            nowhere,
        };
        for dir in [
            scenario.dir(),
            scenario.home(),
            scenario.root.path().join("tmp"),
        ] {
            fs::create_dir(dir).unwrap();
        }
        for provider in Provider::ALL {
            scenario.link_plugin(provider, &provider.address(), &programs::provider());
        }
        let overrides = Provider::ALL
            .iter()
            .flat_map(|p| [p.address(), p.peer_address()]);
        let overrides: String = overrides
            .map(|address| format!("    {address:?} = {:?}\n", scenario.plugin_dir(&address)))
            .collect();
        scenario.configure_cli(&format!(
            "provider_installation {{\n  dev_overrides {{\n{overrides}  }}\n}}\n"
        ));
        scenario
    }

    /// Logs in to the Proxmox API at `endpoint` with a token, trusting its certificate.
    pub fn with_proxmox(self, endpoint: &str, api_token: &str) -> Self {
        self.env("PROXMOX_VE_ENDPOINT", endpoint)
            .env("PROXMOX_VE_INSECURE", "true");
        self.env("PROXMOX_VE_API_TOKEN", api_token);
        self
    }

    /// Logs in to the sandbox with its administrator's token.
    pub fn with_sandbox(self, sandbox: &Sandbox) -> Self {
        self.with_proxmox(&sandbox.endpoint(), sandbox.token())
    }

    /// Uses root's password in the token's place, for what Proxmox allows to no token.
    pub fn log_in_as_root(&self, sandbox: &Sandbox) -> &Self {
        self.unset_env("PROXMOX_VE_API_TOKEN")
            .env("PROXMOX_VE_USERNAME", "root@pam")
            .env("PROXMOX_VE_PASSWORD", sandbox.root_password())
    }

    /// Logs in to the agent with its management token.
    pub fn with_consul(self, consul: &Consul) -> Self {
        self.env("CONSUL_HTTP_ADDR", consul.address())
            .env("CONSUL_HTTP_TOKEN", consul.token());
        self
    }

    /// Leaves the CLI unconfigured, as a new user has it: the test installs the provider, and
    /// runs `init`.
    pub fn without_overrides(self) -> Self {
        fs::remove_file(self.home().join(".terraformrc")).unwrap();
        // Were the install to miss, `init` would ask a registry. Loopback bypasses the proxy.
        self.env("HTTPS_PROXY", format!("http://{}", self.nowhere.address()));
        self.env("NO_PROXY", "127.0.0.1");
        self
    }

    /// Lets the CLI install providers from `mirror` alone; the test runs `init`.
    pub fn use_mirror(&self, mirror: &Path) {
        self.configure_cli(&format!(
            "provider_installation {{\n  filesystem_mirror {{\n    path = {mirror:?}\n  }}\n}}\n"
        ));
    }

    /// Serves `provider` from the peer's executable, under the peer's address. Call it before `config`.
    pub fn use_peer(&self, provider: Provider, executable: &Path) {
        self.link_plugin(provider, &provider.peer_address(), executable);
        self.sources
            .borrow_mut()
            .insert(provider, provider.peer_address());
    }

    /// Hands the peer's state over to this provider, as a migrating user does.
    #[track_caller]
    pub fn replace_peer(&self, provider: Provider) {
        self.sources
            .borrow_mut()
            .insert(provider, provider.address());
        self.write_required_providers();
        let (from, to) = (provider.peer_address(), provider.address());
        self.run(&["state", "replace-provider", "-auto-approve", &from, &to])
            .succeeds();
    }

    pub fn cli(&self) -> Cli {
        self.cli
    }

    /// The project's folder, where commands run.
    pub fn dir(&self) -> PathBuf {
        self.root.path().join("project")
    }

    pub fn home(&self) -> PathBuf {
        self.root.path().join("home")
    }

    /// Sets a variable for all later commands.
    pub fn env(&self, name: &str, value: impl AsRef<str>) -> &Self {
        self.env
            .borrow_mut()
            .insert(name.to_owned(), value.as_ref().to_owned());
        self
    }

    pub fn unset_env(&self, name: &str) -> &Self {
        self.env.borrow_mut().remove(name);
        self
    }

    /// Sets an input variable, which the configuration declares.
    pub fn var(&self, name: &str, value: impl AsRef<str>) -> &Self {
        self.env(&format!("TF_VAR_{name}"), value)
    }

    /// Replaces `main.tf`. Unless it has `required_providers`, the providers it names are supplied.
    pub fn config(&self, hcl: impl AsRef<str>) -> &Self {
        let hcl = hcl.as_ref();
        self.write("main.tf", hcl);
        if hcl.contains("required_providers") {
            self.write("required_providers.tf", "");
            return self;
        }
        // Each required provider costs plugin starts, used or not.
        for provider in Provider::ALL
            .into_iter()
            .filter(|provider| hcl.contains(provider.name()))
        {
            self.sources
                .borrow_mut()
                .entry(provider)
                .or_insert_with(|| provider.address());
        }
        self.write_required_providers();
        self
    }

    /// Replaces text that must be in `main.tf`.
    #[track_caller]
    pub fn edit(&self, from: &str, to: &str) -> &Self {
        let hcl = self.read("main.tf");
        assert!(
            hcl.contains(from),
            "{from:?} is not in the configuration:\n{hcl}"
        );
        self.config(hcl.replace(from, to))
    }

    /// Writes a file in the project, and returns its full path.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.dir().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    /// The text of a file in the project; empty when there is none.
    pub fn read(&self, name: &str) -> String {
        read(&self.dir().join(name))
    }

    /// Any program, set up to run in the project with the scenario's environment.
    pub fn command(&self, program: impl AsRef<Path>, args: &[&str]) -> Command {
        let mut command = isolated(program.as_ref(), &self.home());
        command.args(args).current_dir(self.dir());
        command
            .env("TMPDIR", self.root.path().join("tmp"))
            .envs(self.env.borrow().iter());
        command
    }

    /// Starts the CLI without waiting for it.
    pub fn spawn(&self, args: &[&str]) -> Running {
        Running::start(self.command(self.cli.path(), args))
    }

    /// Runs the CLI; the caller says whether it `succeeds` or `fails`.
    #[track_caller]
    pub fn run(&self, args: &[&str]) -> Run {
        let run = self.spawn(args).wait();
        let peer_in_use = self
            .sources
            .borrow()
            .iter()
            .any(|(provider, source)| *source != provider.address());
        if !peer_in_use && let Some(problem) = run.tolerated_inconsistency() {
            panic!("the result contradicts the plan: {problem}");
        }
        run
    }

    /// Runs one of the provider's own subcommands.
    #[track_caller]
    pub fn tool(&self, args: &[&str]) -> Run {
        Running::start(self.command(programs::provider(), args)).wait()
    }

    fn configure_cli(&self, settings: &str) {
        // OpenTofu reads this file too.
        fs::write(self.home().join(".terraformrc"), settings).unwrap();
    }

    fn plugin_dir(&self, address: &str) -> PathBuf {
        let dir = self.root.path().join("plugins").join(address);
        fs::create_dir_all(&dir).unwrap();
        dir
    }

    fn link_plugin(&self, provider: Provider, address: &str, executable: &Path) {
        let name = format!("terraform-provider-{}", provider.name());
        symlink(executable, self.plugin_dir(address).join(name)).unwrap();
    }

    fn write_required_providers(&self) {
        let sources = self.sources.borrow();
        let lines = sources.iter().map(|(provider, source)| {
            format!("    {} = {{ source = {source:?} }}\n", provider.name())
        });
        let lines: String = lines.collect();
        self.write(
            "required_providers.tf",
            format!("terraform {{\n  required_providers {{\n{lines}  }}\n}}\n"),
        );
    }
}

impl Drop for Scenario {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("The scenario ran on {}.", self.cli.name());
            if std::env::var_os("ACCEPTANCE_KEEP").is_some() {
                self.root.disable_cleanup(true);
                eprintln!("Its files are kept in {}.", self.root.path().display());
            }
        }
    }
}
