//! One resource under Terraform: in this process, or through a real CLI. Both log in as root.

use std::sync::LazyLock;

use acceptance_tests::{Action, Cli, Scenario};
use pve_sandbox::Sandbox;
use serde_json::{Value as Json, json};
use terraform_provider_proxmox::proxmox::{self, Proxmox};
use tfplugin::driver::{Change, Driver, Instance};
use tfplugin::{Diagnostics, Value};
use tokio::runtime::Runtime;

pub trait Workspace {
    fn new(type_name: &str, pve: &Sandbox) -> Self;
    /// A null `config` is no resource block.
    fn plan(&mut self, config: &Json) -> Result<Change, String>;
    fn apply(&mut self, config: &Json) -> Result<Change, String>;
    /// Null if it holds no object.
    fn state(&self) -> Json;
    /// Forgets the object, imports it by `id`, and says what `config` then plans.
    fn import(&mut self, id: &str, config: &Json) -> Change;
    fn data(&mut self, name: &str, config: &Json) -> Json;
    /// The identity of each object.
    fn list(&mut self) -> Vec<Json>;
}

/// The provider leaves notes in the working folder.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    std::env::set_current_dir(env!("CARGO_TARGET_TMPDIR")).unwrap();
    Runtime::new().unwrap()
});

pub fn finish<T>(work: impl Future<Output = Result<T, Diagnostics>>) -> Result<T, String> {
    let outcome = RUNTIME.block_on(work);
    outcome.map_err(|found| found.iter().map(|it| format!("{it}\n")).collect())
}

pub struct InProcess {
    pub driver: Driver<Proxmox>,
    pub instance: Instance,
}

impl InProcess {
    pub fn with_login(type_name: &str, pve: &Sandbox, login: Json) -> Self {
        let config = Value::from(login)
            .with("endpoint", pve.endpoint())
            .with("insecure", true);
        Self {
            driver: Driver::new(proxmox::provider, config),
            instance: Instance::new(type_name),
        }
    }

    /// `key` is an import id or an identity.
    pub fn adopt(&mut self, key: Json) -> Result<(), String> {
        self.instance = finish(self.driver.import(&self.instance.type_name, &key.into()))?;
        Ok(())
    }
}

impl Workspace for InProcess {
    fn new(type_name: &str, pve: &Sandbox) -> Self {
        let root = json!({"username": "root@pam", "password": pve.root_password()});
        Self::with_login(type_name, pve, root)
    }

    fn plan(&mut self, config: &Json) -> Result<Change, String> {
        finish(self.driver.plan(&mut self.instance, &config.into())).map(|planned| planned.change)
    }

    fn apply(&mut self, config: &Json) -> Result<Change, String> {
        finish(self.driver.apply(&mut self.instance, &config.into()))
    }

    fn state(&self) -> Json {
        self.instance.state.to_json()
    }

    fn import(&mut self, id: &str, config: &Json) -> Change {
        self.adopt(id.into()).unwrap();
        self.plan(config).unwrap()
    }

    fn data(&mut self, name: &str, config: &Json) -> Json {
        finish(self.driver.read_data_source(name, &config.into()))
            .unwrap()
            .to_json()
    }

    fn list(&mut self) -> Vec<Json> {
        let events = finish(
            self.driver
                .list(&self.instance.type_name, &json!({}).into()),
        );
        events
            .unwrap()
            .iter()
            .map(|event| event.identity.to_json())
            .collect()
    }
}

pub struct ThroughCli {
    tf: Scenario,
    type_name: String,
}

impl ThroughCli {
    fn address(&self) -> String {
        format!("{}.it", self.type_name)
    }

    fn run(&self, command: &[&str], config: &Json) -> Result<Change, String> {
        let document = match config {
            Json::Null => json!({}),
            _ => json!({"resource": {&self.type_name: {"it": config}}}),
        };
        self.tf.write("it.tf.json", document.to_string());
        let run = self.tf.run(command);
        if run.code != Some(0) {
            return Err(run.to_string());
        }
        Ok(
            match acceptance_tests::Plan::of(&run).action(&self.address()) {
                Some(Action::Create) => Change::Create,
                Some(Action::Update) => Change::Update,
                Some(Action::Replace) => Change::Replace,
                Some(Action::Delete) => Change::Destroy,
                _ => Change::Nothing,
            },
        )
    }
}

impl Workspace for ThroughCli {
    fn new(type_name: &str, pve: &Sandbox) -> Self {
        let tf = Scenario::new().with_sandbox(pve);
        tf.log_in_as_root(pve).config("provider \"proxmox\" {}");
        Self {
            tf,
            type_name: type_name.into(),
        }
    }

    fn plan(&mut self, config: &Json) -> Result<Change, String> {
        self.run(&["plan", "-json"], config)
    }

    fn apply(&mut self, config: &Json) -> Result<Change, String> {
        self.run(&["apply", "-json", "-auto-approve"], config)
    }

    fn state(&self) -> Json {
        match self.tf.addresses().is_empty() {
            true => Json::Null,
            false => self.tf.resource(&self.address()),
        }
    }

    fn import(&mut self, id: &str, config: &Json) -> Change {
        self.tf.forget_all();
        self.tf.write(
            "more.tf.json",
            json!({"import": [{"to": self.address(), "id": id}]}).to_string(),
        );
        let change = self.apply(config).unwrap();
        self.tf.write("more.tf.json", "{}");
        change
    }

    fn data(&mut self, name: &str, config: &Json) -> Json {
        self.tf.write(
            "more.tf.json",
            json!({"data": {name: {"it": config}}}).to_string(),
        );
        self.tf.apply_only();
        self.tf.write("more.tf.json", "{}");
        self.tf.resource(&format!("data.{name}.it"))
    }

    /// Always by Terraform, since OpenTofu has no lists.
    fn list(&mut self) -> Vec<Json> {
        let list = format!("list {:?} \"all\" {{ provider = proxmox }}", self.type_name);
        self.tf.write("all.tfquery.hcl", list);
        let query = self.tf.command(Cli::Terraform.path(), &["query", "-json"]);
        let found = acceptance_tests::Running::start(query)
            .wait()
            .succeeds()
            .messages("list_resource_found");
        found
            .iter()
            .map(|it| it["list_resource_found"]["identity"].clone())
            .collect()
    }
}
