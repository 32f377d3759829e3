//! Reads the state file directly, which costs no run of the CLI.

use serde_json::Value;

use crate::Scenario;

const STATE_FILE: &str = "terraform.tfstate";

impl Scenario {
    /// The whole state file; null before the first apply.
    pub fn state(&self) -> Value {
        serde_json::from_str(&self.read(STATE_FILE)).unwrap_or_default()
    }

    pub fn set_state(&self, state: &Value) {
        self.write(STATE_FILE, state.to_string());
    }

    /// Drops the state, as if the resources had been made by somebody else.
    pub fn forget_all(&self) {
        std::fs::remove_file(self.dir().join(STATE_FILE)).unwrap();
    }

    /// The addresses of the managed resources, sorted.
    pub fn addresses(&self) -> Vec<String> {
        let all = self.instances().into_iter().map(|(address, _)| address);
        let mut managed: Vec<_> = all
            .filter(|a| !a.starts_with("data.") && !a.contains(".data."))
            .collect();
        managed.sort();
        managed
    }

    /// The attributes of `type.name`, `type.name[0]`, `type.name["key"]` or `data.type.name`.
    #[track_caller]
    pub fn resource(&self, address: &str) -> Value {
        self.instance(address)["attributes"].take()
    }

    #[track_caller]
    pub fn is_tainted(&self, address: &str) -> bool {
        self.instance(address)["status"] == "tainted"
    }

    #[track_caller]
    pub fn output(&self, name: &str) -> Value {
        let state = self.state();
        let output = state["outputs"].get(name);
        output.unwrap_or_else(|| panic!("no output {name} in {}", state["outputs"]))["value"]
            .clone()
    }

    #[track_caller]
    fn instance(&self, address: &str) -> Value {
        let found = self
            .instances()
            .into_iter()
            .find(|(known, _)| known == address);
        found
            .unwrap_or_else(|| {
                panic!(
                    "{address} is not in the state, which has {:?}",
                    self.addresses()
                )
            })
            .1
    }

    fn instances(&self) -> Vec<(String, Value)> {
        let state = self.state();
        let mut all = Vec::new();
        for resource in state["resources"].as_array().into_iter().flatten() {
            let data = (resource["mode"] == "data").then_some("data");
            let parts = [
                resource["module"].as_str(),
                data,
                resource["type"].as_str(),
                resource["name"].as_str(),
            ];
            let name = parts.into_iter().flatten().collect::<Vec<_>>().join(".");
            for instance in resource["instances"].as_array().into_iter().flatten() {
                let key = instance.get("index_key").map(|key| format!("[{key}]"));
                all.push((
                    format!("{name}{}", key.unwrap_or_default()),
                    instance.clone(),
                ));
            }
        }
        all
    }
}
