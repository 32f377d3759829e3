//! What the file types declare and check alike: a file's name, its id and the privileges for it.

use anyhow::Result;
use tfplugin::{Attr, Diagnostic, Plan, Value};

use crate::proxmox::Proxmox;
use crate::proxmox::checks::{Need, Needs, Supply};
use crate::proxmox::storage::Volume;

pub const IMPORT_ID: &str = "`<node_name>/<datastore_id>:<content_type>/<file_name>`";

/// The privileges for a file that a node fetches itself.
pub const NEEDS_TO_FETCH: &str = "`Sys.AccessNetwork` on `/nodes/<node_name>`, `Datastore.AllocateTemplate` and `Datastore.Audit` on `/storage/<datastore_id>`, and `Datastore.Allocate` there to remove or renew the file";

pub fn node_attribute() -> Attr {
    Attr::string(
        "node_name",
        "The node through which the storage is reached.",
    )
    .required()
    .matching("[A-Za-z0-9][A-Za-z0-9.-]*", "the name of a node")
}

pub fn storage_attribute() -> Attr {
    Attr::string("datastore_id", "The storage that holds the file.")
        .required()
        .replaces()
        .matching("[A-Za-z][A-Za-z0-9._-]*", "the id of a storage")
}

/// The rules for any content type; [`Volume::check_name`] has the rest.
pub fn name_attribute(doc: &'static str) -> Attr {
    Attr::string("file_name", doc).validate(|name| plain_name(name.text()).map_err(Into::into))
}

fn plain_name(name: &str) -> Result<(), &'static str> {
    match name {
        "" => Err("must not be empty"),
        _ if name.contains(['/', '\\']) => Err("must be a name, not a path"),
        _ if name.starts_with('.') => {
            Err("must not start with a dot, as Proxmox does not list such files")
        }
        _ if name.contains(char::is_control) => {
            Err("must not hold a line break or another control character")
        }
        _ if name.trim() != name => Err("must not start or end with a space"),
        _ if name.len() > 255 => Err("must be at most 255 bytes long"),
        _ => Ok(()),
    }
}

/// The name that Proxmox gives a file which reaches it through the API.
pub fn as_stored_by_api(name: &str) -> String {
    name.replace(
        |c: char| !c.is_ascii_alphanumeric() && !"_.-".contains(c),
        "_",
    )
}

impl Volume {
    /// From a state or a plan; `None` while a part is unknown.
    pub fn of(value: &Value) -> Option<Self> {
        Self::holding(value["content_type"].filled()?, value)
    }

    /// The same, for a type whose content is always of one type.
    pub fn holding(content: &str, value: &Value) -> Option<Self> {
        let part = |name: &str| value[name].filled().map(str::to_owned);
        Some(Self {
            node: part("node_name")?,
            storage: part("datastore_id")?,
            content: content.into(),
            name: part("file_name")?,
        })
    }

    /// From a state, or a plan that has been given its id.
    pub fn identified_in(value: &Value) -> Result<Self> {
        Self::parse(&format!("{}/{}", value["node_name"], value["id"]))
    }

    /// A file beside it, under a name that nothing else has.
    pub fn for_trial(&self) -> Self {
        let name = format!(
            "terraform-trial-{:08x}-{}",
            rand::random::<u32>(),
            self.name
        );
        Self {
            name,
            ..self.clone()
        }
    }

    /// The attributes that identify it.
    pub fn to_state(&self) -> Value {
        self.place().with("content_type", &self.content)
    }

    /// The same without `content_type`.
    pub fn place(&self) -> Value {
        Value::object([
            ("id", self.to_string().into()),
            ("node_name", (&self.node).into()),
            ("datastore_id", (&self.storage).into()),
            ("file_name", (&self.name).into()),
        ])
    }

    /// Refuses a name under which Proxmox would not store the file, or not list it afterwards.
    pub fn check_name(&self, at: &str) -> Result<(), Diagnostic> {
        let endings: &[&str] = match self.content.as_str() {
            "iso" => &[".iso", ".img"],
            "vztmpl" => &[".tar", ".tar.gz", ".tar.xz", ".tar.zst", ".tar.bz2"],
            "import" => &[".ova", ".qcow2", ".raw", ".vmdk"],
            "backup" => &[
                ".tgz", ".tar", ".tar.gz", ".tar.lzo", ".tar.zst", ".tar.bz2", ".vma", ".vma.gz",
                ".vma.lzo", ".vma.zst", ".vma.bz2",
            ],
            _ => &[""],
        };
        let any_case = matches!(self.content.as_str(), "iso" | "vztmpl");
        let compared = if any_case {
            self.name.to_lowercase()
        } else {
            self.name.clone()
        };
        let problem = if let Err(problem) = plain_name(&self.name) {
            problem.to_owned()
        } else if !endings.iter().any(|ending| compared.ends_with(ending)) {
            format!(
                "must end in one of {} for {} content",
                endings.join(" "),
                self.content
            )
        } else if self.travels_by_api() && as_stored_by_api(&self.name) != self.name {
            format!(
                "may hold only ASCII letters, digits, `.`, `_` and `-`, or Proxmox renames it to {}",
                as_stored_by_api(&self.name)
            )
        } else {
            return Ok(());
        };
        Err(Diagnostic::error(
            "Invalid file_name",
            format!(
                "The name {:?} {problem}. Choose another with `file_name`.",
                self.name
            ),
        )
        .at(at))
    }

    /// What writing the file and seeing it afterwards takes, and removing the one that it follows.
    pub fn needs(&self, plan: &Plan) -> Needs {
        let mut needs = Needs::default();
        if let Ok(old) = Self::identified_in(&plan.prior)
            && plan.prior["id"] != plan.planned["id"]
        {
            needs.privilege("datastore_id", old.acl_path(), "Datastore.Allocate");
        }
        let since = match (self.content.as_str(), self.name.rsplit('.').next()) {
            ("import", Some("qcow2" | "raw" | "vmdk")) => {
                Some(((8, 4), "A disk image as `import` content"))
            }
            ("import", _) => Some(((8, 3), "`import` content")),
            ("vztmpl", Some("tar")) => Some(((9, 1), "A template that is not compressed")),
            _ => None,
        };
        if let Some((since, what)) = since {
            needs.add("datastore_id", Need::Release { since, what });
        }
        needs.node("node_name", &self.node);
        needs.storage("datastore_id", &self.node, &self.storage, &self.content);
        let to_list = vec!["Datastore.Audit", "Datastore.AllocateSpace"];
        needs.add(
            "datastore_id",
            Need::Privilege {
                paths: vec![self.acl_path()],
                any_of: to_list,
            },
        );
        let to_write = if self.travels_by_api() {
            "Datastore.AllocateTemplate"
        } else {
            "Datastore.Allocate"
        };
        needs.privilege("datastore_id", self.acl_path(), to_write);
        needs
    }

    /// The error for a file that somebody else has put in the way.
    pub fn occupied(&self, at: &str, or_else: &str) -> Diagnostic {
        let detail = format!(
            "Node {node} already has {self}. To manage that file, import it:\n\n  terraform import <address> {id}\n\n{or_else}",
            node = self.node,
            id = pve::ssh::quote(&format!("{}/{self}", self.node)),
        );
        Diagnostic::error("The file already exists", detail).at(at)
    }
}

/// Gives the plan the id that follows from its other values. Another name is another file.
pub fn plan_id(pve: Option<&Proxmox>, plan: &mut Plan, content: &Value) {
    let parts = [
        &plan.planned["datastore_id"],
        content,
        &plan.planned["file_name"],
    ];
    let id = match parts.map(Value::filled) {
        [Some(storage), Some(content), Some(name)] => format!("{storage}:{content}/{name}").into(),
        _ => Value::Unknown,
    };
    plan.planned.set("id", id);
    let is_new_here = ["id", "node_name"]
        .iter()
        .any(|name| plan.planned[*name] != plan.prior[*name]);
    if let (Some(pve), Some(id), true) = (pve, plan.planned["id"].as_str(), is_new_here) {
        pve.supplies(Supply::File(id));
    }
    if !plan.creates() && plan.planned["file_name"] != plan.prior["file_name"] {
        plan.replace.push("file_name".into());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_refused_unless_proxmox_would_store_and_list_it_as_typed() {
        for (content, name, problem) in [
            ("snippets", "it's $(a) \"día\" *.yaml", None),
            ("snippets", "../a.yaml", Some("not a path")),
            ("snippets", "..", Some("start with a dot")),
            ("snippets", "a.yaml\r", Some("line break")),
            ("snippets", "a.yaml ", Some("end with a space")),
            ("iso", "Boot.ISO", None),
            ("iso", "disk.qcow2", Some(".iso .img")),
            ("iso", "my disk+1.img", Some("my_disk_1.img")),
            ("import", "disk.QCOW2", Some(".qcow2")),
            ("vztmpl", "debian.tar.zst", None),
            ("backup", "vzdump-qemu-100.vma.zst", None),
            ("backup", "notes.txt", Some(".vma")),
        ] {
            let volume = Volume {
                node: "n".into(),
                storage: "s".into(),
                content: content.into(),
                name: name.into(),
            };
            match (volume.check_name(""), problem) {
                (Ok(()), None) => {}
                (Err(error), Some(problem)) if error.detail.contains(problem) => {}
                (outcome, _) => panic!("{name:?}: {outcome:?}"),
            }
        }
    }
}
