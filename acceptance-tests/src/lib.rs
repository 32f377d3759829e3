//! Runs the provider through a real `terraform` or `tofu`, against servers on loopback.
//!
//! A test makes a [`Scenario`], points it at the servers that it needs, writes HCL and applies it:
//!
//! ```no_run
//! use acceptance_tests::{Consul, Scenario};
//!
//! let consul = Consul::start();
//! let tf = Scenario::new().with_consul(&consul);
//! tf.config(r#"resource "consul_acl_policy" "web" {
//!   name  = "web"
//!   rules = ""
//! }"#);
//! tf.apply(); // Also asserts that the next plan is empty.
//! assert_eq!(tf.resource("consul_acl_policy.web")["name"], "web");
//! tf.destroy();
//! ```
//!
//! Everything here panics on failure, with the program's output in the message.

mod cli;
mod diagnostics;
mod fixtures;
mod plan;
mod process;
pub mod programs;
mod run;
mod scenario;
mod state;
mod steps;

pub use cli::Cli;
pub use diagnostics::{Diagnostic, Diagnostics};
pub use fixtures::{
    ClosedPort, Confines, Consul, FakePve, FileServer, KeyPair, ProxmoxApi, RealCluster, Relay,
    SshAgent, Sshd, SshdOptions,
};
pub use plan::{Action, Plan};
pub use process::{announce, set_patience, survive_ctrl_c, wait_until};
pub use run::{Run, Running};
pub use scenario::{Provider, Scenario, on_both_clis};

/// A simulated cluster with the default options.
pub fn sandbox() -> pve_sandbox::Sandbox {
    pve_sandbox::Sandbox::start(pve_sandbox::Options::default()).expect("the sandbox starts")
}
