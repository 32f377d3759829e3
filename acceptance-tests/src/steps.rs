//! The CLI's commands, each with the checks that every scenario wants.

use std::io::IsTerminal;

use serde_json::Value;

use crate::{Diagnostics, Plan, Running, Scenario};

const APPLY: &[&str] = &["apply", "-auto-approve", "-json"];
const DESTROY: &[&str] = &["destroy", "-auto-approve", "-json"];
const PLAN: &[&str] = &["plan", "-json", "-out=last.tfplan"];
const VALIDATE: &[&str] = &["validate", "-json"];

impl Scenario {
    /// Applies, and asserts that the next plan is empty. Returns what was applied, with the
    /// warnings of both planning and applying.
    #[track_caller]
    pub fn apply(&self) -> Plan {
        let applied = self.apply_only();
        self.assert_settled();
        applied
    }

    /// Applies without planning again: for counting requests, or when the next plan is not empty.
    #[track_caller]
    pub fn apply_only(&self) -> Plan {
        let applied = Plan::of(&self.run(APPLY).succeeds());
        // The CLI prints a plan's warnings again once it is applied.
        let foretold = applied
            .warnings
            .iter()
            .find(|it| !it.address.is_empty() && it.text().contains(" will "));
        assert!(foretold.is_none(), "untrue after the apply: {foretold:#?}");
        applied
    }

    /// Applies what the last `plan` saved, without planning again.
    #[track_caller]
    pub fn apply_saved_plan(&self) -> Plan {
        Plan::of(&self.run(&["apply", "-json", "last.tfplan"]).succeeds())
    }

    /// The errors of an apply that must fail.
    #[track_caller]
    pub fn apply_fails(&self) -> Diagnostics {
        self.run(APPLY).fails().errors()
    }

    /// Starts an apply, to interrupt it or to change the server under it.
    pub fn spawn_apply(&self) -> Running {
        self.spawn(APPLY)
    }

    #[track_caller]
    pub fn plan(&self) -> Plan {
        Plan::of(&self.run(PLAN).succeeds())
    }

    /// The errors of a plan that must fail.
    #[track_caller]
    pub fn plan_fails(&self) -> Diagnostics {
        self.run(PLAN).fails().errors()
    }

    /// The `change` object (`before`, `after`, `after_unknown`, `replace_paths`) of a resource in
    /// the last plan. Costs a run of the CLI.
    #[track_caller]
    pub fn planned_change(&self, address: &str) -> Value {
        let plan = self
            .run(&["show", "-json", "last.tfplan"])
            .succeeds()
            .json();
        let mut changes = plan["resource_changes"].as_array().into_iter().flatten();
        let found = changes.find(|change| change["address"] == address);
        found.unwrap_or_else(|| panic!("{address} is not in the plan"))["change"].clone()
    }

    /// Asserts that a plan changes nothing, not even an output. Returns it, for its warnings.
    #[track_caller]
    pub fn assert_settled(&self) -> Plan {
        let run = self.run(&[PLAN, &["-detailed-exitcode"]].concat());
        if run.code == Some(2) {
            panic!(
                "the plan is not empty:\n{}",
                self.run(&["show", "-no-color", "last.tfplan"]).stdout
            );
        }
        Plan::of(&run.succeeds())
    }

    /// The warnings of a configuration that must be valid.
    #[track_caller]
    pub fn validate(&self) -> Diagnostics {
        self.run(VALIDATE).succeeds().warnings()
    }

    /// The errors of a configuration that must be invalid.
    #[track_caller]
    pub fn validate_fails(&self) -> Diagnostics {
        self.run(VALIDATE).fails().errors()
    }

    /// Runs the `import` command. `import` blocks do many in one `apply`, and are cheaper.
    #[track_caller]
    pub fn import(&self, address: &str, id: &str) {
        self.run(&["import", "-no-color", address, id]).succeeds();
    }

    /// Plans the configuration's `import` blocks with `-generate-config-out`. Returns the plan and
    /// the generated HCL, which stays in the project as `generated.tf`.
    #[track_caller]
    pub fn generate_config(&self) -> (Plan, String) {
        let run = self.run(&[PLAN, &["-generate-config-out=generated.tf"]].concat());
        let hcl = self.read("generated.tf");
        assert!(run.code == Some(0), "failed: {run}\n{hcl}");
        (Plan::of(&run), hcl)
    }

    /// Writes what the servers hold now into the state.
    #[track_caller]
    pub fn refresh(&self) -> Diagnostics {
        self.run(&[APPLY, &["-refresh-only"]].concat())
            .succeeds()
            .warnings()
    }

    /// Destroys, and asserts that the state is left with no resource.
    #[track_caller]
    pub fn destroy(&self) -> Plan {
        let destroyed = Plan::of(&self.run(DESTROY).succeeds());
        assert_eq!(self.addresses(), [""; 0], "left in the state after destroy");
        destroyed
    }

    /// The errors of a destroy that must fail.
    #[track_caller]
    pub fn destroy_fails(&self) -> Diagnostics {
        self.run(DESTROY).fails().errors()
    }

    /// Runs the CLI on the caller's terminal, for a person to watch.
    pub fn show(&self, args: &[&str]) -> anyhow::Result<()> {
        let name = self.cli().name();
        println!("$ {name} {}", args.join(" "));
        let mut command = self.command(self.cli().path(), args);
        if !std::io::stdout().is_terminal() {
            command.env("TF_CLI_ARGS", "-no-color");
        }
        let status = command.env_remove("TF_LOG").status()?;
        anyhow::ensure!(
            status.success(),
            "`{name} {}` ended with {status}",
            args.join(" ")
        );
        Ok(())
    }

    #[track_caller]
    pub fn init(&self) {
        self.run(&["init", "-no-color"]).succeeds();
    }
}
