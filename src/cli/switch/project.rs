//! The project in the current folder, as its CLI sees it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::{Value as Json, json};

use super::super::lock_file::LOCK_FILE;
use crate::run;

pub struct Project {
    cli: PathBuf,
}

/// The project, with other executables for some of its providers.
pub struct Trial<'a> {
    project: &'a Project,
    settings: PathBuf,
    pub scratch: &'a Path,
    /// Each of those providers' address, with its schema.
    pub schemas: Vec<(String, Json)>,
}

fn finish(command: &mut Command) -> Result<Output> {
    let program = command.get_program().display().to_string();
    command
        .output()
        .with_context(|| format!("cannot run {program}; name it with --cli"))
}

pub fn succeed(command: &mut Command) -> Result<String> {
    let output = finish(command)?;
    let verb = command.get_args().next().unwrap_or_default().display();
    ensure!(
        output.status.success(),
        "`{verb}` failed:\n{}",
        String::from_utf8_lossy(&output.stderr).trim_end()
    );
    Ok(String::from_utf8_lossy(&output.stdout).into())
}

/// Makes `folder` a project that names these providers, each with any version constraint.
fn write_project(folder: &Path, providers: &[(&str, Option<&str>)]) -> Result<()> {
    let required = providers.iter().map(|(address, version)| {
        let name = address.rsplit('/').next().unwrap_or_default();
        (
            name,
            json!({"source": address, "version": version.unwrap_or(">= 0")}),
        )
    });
    let project = json!({"terraform": {"required_providers": Json::from_iter(required)}});
    fs::create_dir_all(folder)?;
    Ok(fs::write(folder.join("main.tf.json"), project.to_string())?)
}

impl Project {
    pub fn open(cli: Option<PathBuf>, lock: &str) -> Result<Self> {
        let by_lock = if lock.contains("registry.opentofu.org") {
            "tofu"
        } else {
            "terraform"
        };
        let cli = match cli {
            Some(path) if path.components().count() > 1 => std::path::absolute(path)?,
            name => name.unwrap_or(by_lock.into()),
        };
        let project = Self { cli };
        ensure!(project.data_folder().is_dir(), project.advice_on_init());
        Ok(project)
    }

    pub fn advice_on_init(&self) -> String {
        format!(
            "this folder is not an initialised project. Run `{} init` here first. If the project has switched in another checkout, \
             run `terraform-provider-proxmox install --as bpg/proxmox` (or hashicorp/consul) before that",
            self.cli_name()
        )
    }

    pub fn cli_name(&self) -> String {
        self.cli
            .file_stem()
            .unwrap_or_default()
            .display()
            .to_string()
    }

    pub fn data_folder(&self) -> PathBuf {
        run::data_folder()
    }

    /// The plugin cache of [`Self::init_from`]. What that installs are links into it.
    pub fn own_cache(&self) -> PathBuf {
        self.data_folder().join("switch-cache")
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.cli);
        command.args(arguments).stdin(Stdio::null());
        // These would add to each command, as `-upgrade` or `-migrate-state` to `init`.
        command
            .env_remove("TF_CLI_ARGS")
            .env_remove("TF_CLI_ARGS_init");
        command
    }

    pub fn output(&self, arguments: &[&str]) -> Result<String> {
        succeed(&mut self.command(arguments))
    }

    fn command_in(&self, folder: &Path, arguments: &[&str]) -> Command {
        let mut command = self.command(arguments);
        command
            .current_dir(folder)
            .env_remove("TF_DATA_DIR")
            .env_remove("TF_WORKSPACE");
        command
    }

    /// Installs a provider in `folder`, from wherever the CLI gets it.
    pub fn fetch(
        &self,
        address: &str,
        version: Option<&str>,
        lock: &str,
        folder: &Path,
    ) -> Result<()> {
        write_project(folder, &[(address, version)])?;
        fs::write(folder.join(LOCK_FILE), lock)?;
        let fetched = succeed(&mut self.command_in(folder, &["init", "-no-color"]));
        fetched
            .map(drop)
            .with_context(|| format!("cannot fetch the original {address}"))
    }

    /// Touches neither the backend nor a registry, nor a plugin cache that other projects share.
    pub fn init_from(&self, mirror: &Path) -> Result<()> {
        let data = self.data_folder();
        let (remembered, cache) = (data.join("plugin_path"), self.own_cache());
        let before = fs::read(&remembered).ok();
        fs::create_dir_all(&cache)?;
        let mut init = self.command(&[
            "init",
            "-backend=false",
            "-input=false",
            "-get=false",
            "-no-color",
        ]);
        for folder in [mirror, &data.join("providers")] {
            init.arg(format!("-plugin-dir={}", folder.display()));
        }
        let outcome = succeed(init.env("TF_PLUGIN_CACHE_DIR", std::path::absolute(&cache)?));
        match before {
            Some(before) => fs::write(&remembered, before)?,
            None if remembered.exists() => fs::remove_file(&remembered)?,
            None => {}
        }
        outcome.map(drop)
    }

    /// Each workspace's name, with its state.
    pub fn states(&self) -> Result<Vec<(String, Json)>> {
        let listed = self.output(&["workspace", "list", "-no-color"]);
        // Some backends have no workspaces.
        let listed = listed.unwrap_or("default".into());
        let names = listed.lines().map(|it| it.trim_start_matches('*').trim());
        let pull = |name: &str| {
            let text = succeed(self.command(&["state", "pull"]).env("TF_WORKSPACE", name))?;
            let state = Some(text.trim())
                .filter(|it| !it.is_empty())
                .unwrap_or("null");
            Ok((name.to_owned(), serde_json::from_str(state)?))
        };
        names
            .filter(|it| !it.is_empty() && !it.contains(' '))
            .map(pull)
            .collect()
    }

    /// `folders` has each provider's address, with the folder of the executable to try.
    pub fn trial<'a>(
        &'a self,
        folders: &[(String, PathBuf)],
        scratch: &'a Path,
    ) -> Result<Trial<'a>> {
        let line = |(address, folder): &(String, PathBuf)| {
            format!("{} = {}\n", json!(address), json!(folder))
        };
        let overrides = String::from_iter(folders.iter().map(line));
        let settings = scratch.join("trial.tfrc");
        fs::write(
            &settings,
            format!("provider_installation {{\ndev_overrides {{\n{overrides}}}\n}}\n"),
        )?;

        let bare = scratch.join("bare");
        write_project(
            &bare,
            &Vec::from_iter(folders.iter().map(|it| (it.0.as_str(), None))),
        )?;
        let mut ask = self.command_in(&bare, &["providers", "schema", "-json"]);
        let mut all: Json =
            serde_json::from_str(&succeed(ask.env("TF_CLI_CONFIG_FILE", &settings))?)?;
        let schemas = folders
            .iter()
            .map(|(address, _)| (address.clone(), all["provider_schemas"][address].take()));
        Ok(Trial {
            project: self,
            settings,
            scratch,
            schemas: schemas.collect(),
        })
    }
}

impl Trial<'_> {
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.project.command(arguments);
        command.env("TF_CLI_CONFIG_FILE", &self.settings);
        command
    }

    /// The CLI's diagnostics.
    pub fn validate(&self) -> Result<Json> {
        let output = finish(&mut self.command(&["validate", "-json"]))?;
        let report = serde_json::from_slice::<Json>(&output.stdout);
        let report = report.with_context(|| {
            format!(
                "`validate` failed:\n{}",
                String::from_utf8_lossy(&output.stderr)
            )
        })?;
        Ok(report["diagnostics"].clone())
    }

    /// `provider` is as a state or a plan names it.
    pub fn schema_of(&self, provider: &str) -> Option<&Json> {
        let is_meant =
            |address: &str| provider == address || provider.contains(&format!("[\"{address}\"]"));
        self.schemas
            .iter()
            .find(|it| is_meant(&it.0))
            .map(|it| &it.1)
    }
}
