//! A provider of notes, which are files in the working folder. It uses the parts of the protocol
//! that no type of ours uses yet, so that the tests can try them with the real CLIs.

use std::fs;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use tfplugin::{
    Action, Apply, Attr, Configure, List, Listed, Moved, Progress, Provider, Query, Refresh,
    Resource, Schema, Value,
};
use tokio_util::sync::CancellationToken;

struct Block;

#[async_trait]
impl Configure<()> for Block {
    fn schema(&self) -> Schema {
        Schema::new("Notes.", Vec::new())
    }

    async fn configure(&self, _: &mut Query, _: CancellationToken) -> Result<Option<()>> {
        Ok(Some(()))
    }
}

struct Note;

fn path(note: &Value) -> String {
    format!("notes/{}", note["name"])
}

#[async_trait]
impl Resource<()> for Note {
    fn schema(&self) -> Schema {
        let attributes = vec![
            Attr::string("name", "The file's name.")
                .required()
                .replaces(),
            Attr::string("text", "Its content.").required(),
        ];
        Schema::new("A note.", attributes)
            .version(1)
            .identified_by(["name"])
    }

    async fn create(&self, client: &(), apply: &mut Apply) -> Result<()> {
        self.update(client, apply).await
    }

    async fn read(&self, _: &(), refresh: &mut Refresh) -> Result<Option<Value>> {
        let text = fs::read_to_string(path(&refresh.prior)).ok();
        Ok(text.map(|text| refresh.prior.clone().with("text", text)))
    }

    async fn update(&self, _: &(), apply: &mut Apply) -> Result<()> {
        Ok(fs::write(
            path(&apply.planned),
            apply.planned["text"].text(),
        )?)
    }

    async fn import(&self, _: &(), id: &str) -> Result<Value> {
        Ok(Value::object([("name", id.into())]))
    }

    async fn delete(&self, _: &(), apply: &mut Apply) -> Result<()> {
        Ok(fs::remove_file(path(&apply.prior))?)
    }

    fn upgrade(&self, version: i64, state: Value) -> Result<Value> {
        Ok(match version {
            0 => Value::object([("name", state["title"].clone())]),
            _ => state,
        })
    }

    fn take_over(&self, source: &mut Moved) -> Result<Option<Value>> {
        let name = Value::object([("name", source.state["label"].clone())]);
        Ok((source.type_name == "proxmox_memo").then_some(name))
    }
}

#[async_trait]
impl List<()> for Note {
    fn schema(&self) -> Schema {
        Schema::new(
            "The notes.",
            vec![Attr::string("prefix", "Of their names.")],
        )
    }

    async fn list(&self, _: &(), query: &mut Query) -> Result<Vec<Listed>> {
        let names = fs::read_dir("notes")?
            .flatten()
            .filter_map(|file| file.file_name().into_string().ok());
        let wanted = names.filter(|name| name.starts_with(query.config["prefix"].text()));
        Ok(wanted.map(Listed::from).collect())
    }
}

struct Recite;

#[async_trait]
impl Action<()> for Recite {
    fn schema(&self) -> Schema {
        Schema::new(
            "Prints a note's lines.",
            vec![Attr::string("name", "The note.").required()],
        )
    }

    async fn plan(&self, _: &(), query: &mut Query) -> Result<()> {
        ensure!(fs::exists(path(&query.config))?, "there is no such note");
        Ok(())
    }

    async fn invoke(&self, _: &(), query: &mut Query, progress: &Progress) -> Result<()> {
        for line in fs::read_to_string(path(&query.config))?.lines() {
            ensure!(!line.is_empty(), "a line is empty");
            progress(line.into());
        }
        Ok(())
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let provider = Provider::new("proxmox", Block)
        .resource(&["proxmox_note"], Note)
        .list(&["proxmox_note"], Note)
        .action(&["proxmox_recite"], Recite);
    tfplugin::plugin::serve(provider, &[]).await
}
