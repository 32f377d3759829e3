//! The reference pages, in the Terraform Registry's layout, from the schemas and from `examples/`.

mod commentary;
mod page;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use crate::{Provider, Registered, Schema};
pub use commentary::Commentary;
use page::Page;

/// A line for each type that can be imported: its first name, and the id of its example.
const IMPORT_IDS: &str = "examples/import-ids.txt";
/// A line for each type and attribute that the peer lacks.
const ADDITIONS: &str = "examples/additions.txt";

/// A kind of type, as the Registry's layout names it.
struct Section {
    title: &'static str,
    folder: &'static str,
    example: &'static str,
    /// Before a type's name in [`ADDITIONS`].
    prefix: &'static str,
}

const RESOURCES: Section = Section {
    title: "Resource",
    folder: "resources",
    example: "resource.tf",
    prefix: "",
};
const DATA_SOURCES: Section = Section {
    title: "Data Source",
    folder: "data-sources",
    example: "data-source.tf",
    prefix: "data.",
};
const EPHEMERALS: Section = Section {
    title: "Ephemeral Resource",
    folder: "ephemeral-resources",
    example: "ephemeral-resource.tf",
    prefix: "ephemeral.",
};
const ACTIONS: Section = Section {
    title: "Action",
    folder: "actions",
    example: "action.tf",
    prefix: "action.",
};

#[derive(Default)]
pub struct Manual {
    pages: BTreeMap<PathBuf, String>,
    /// Those that hold generated pages and nothing else.
    folders: Vec<PathBuf>,
    pub missing_examples: Vec<PathBuf>,
}

impl Manual {
    pub fn add<C>(&mut self, provider: &Provider<C>, root: &Path) {
        self.add_with(provider, root, &Commentary::default());
    }

    pub fn add_with<C>(&mut self, provider: &Provider<C>, root: &Path, commentary: &Commentary) {
        let name = provider.block.names.concat();
        let [import_ids, additions] = [IMPORT_IDS, ADDITIONS].map(|it| self.example([it.into()]));
        let example = Path::new("examples/provider")
            .join(&name)
            .join("provider.tf");
        let index = Page {
            kind: "Provider",
            names: &provider.block.names,
            schema: &provider.block.schema,
            example: self.example([example]),
            is_listed: false,
            import_id: None,
            additions: added_to(&additions, &format!("provider.{name}")),
            commentary,
        };
        self.pages.insert(root.join("index.md"), index.to_string());
        for (section, types) in [
            (RESOURCES, described(&provider.resources)),
            (DATA_SOURCES, described(&provider.data_sources)),
            (EPHEMERALS, described(&provider.ephemerals)),
            (ACTIONS, described(&provider.actions)),
        ] {
            let (folder, examples) = (
                root.join(section.folder),
                Path::new("examples").join(section.folder),
            );
            for (names, schema) in types {
                let first = names.first().map_or("", String::as_str);
                let is_resource = section.prefix.is_empty();
                let mut lines = import_ids.lines();
                let import_id = lines.find_map(|it| it.strip_prefix(first)?.strip_prefix(' '));
                if schema.import_id.is_some() && import_id.is_none() && is_resource {
                    self.missing_examples
                        .push(format!("{IMPORT_IDS}: {first}").into());
                }
                let candidates = names
                    .iter()
                    .map(|it| examples.join(it).join(section.example));
                let page = Page {
                    kind: section.title,
                    names,
                    schema,
                    example: self.example(candidates),
                    is_listed: is_resource && provider.lists.iter().any(|it| it.names == names),
                    import_id: import_id.filter(|_| is_resource),
                    additions: added_to(&additions, &format!("{}{first}", section.prefix)),
                    commentary,
                };
                let file = first.trim_start_matches(&name).trim_start_matches('_');
                self.pages
                    .insert(folder.join(format!("{file}.md")), page.to_string());
            }
            self.folders.push(folder);
        }
    }

    /// The first of `candidates` that exists: a type has an example under one of its names.
    fn example(&mut self, candidates: impl IntoIterator<Item = PathBuf>) -> String {
        let candidates: Vec<_> = candidates.into_iter().collect();
        candidates
            .iter()
            .find_map(|path| fs::read_to_string(path).ok())
            .unwrap_or_else(|| {
                self.missing_examples.extend(candidates.into_iter().take(1));
                String::new()
            })
    }

    /// Pages that differ from their file, and files whose type is gone.
    pub fn stale(&self) -> Vec<PathBuf> {
        let differing = self
            .pages
            .iter()
            .filter(|(path, page)| fs::read_to_string(path).ok().as_ref() != Some(page));
        let entries = self
            .folders
            .iter()
            .flat_map(fs::read_dir)
            .flatten()
            .flatten();
        let files = entries
            .map(|entry| entry.path())
            .filter(|path| path.extension().is_some_and(|e| e == "md"));
        let left_over = files.filter(|path| !self.pages.contains_key(path));
        differing
            .map(|(path, _)| path.clone())
            .chain(left_over)
            .collect()
    }

    pub fn update(&self, path: &Path) -> std::io::Result<()> {
        let Some(page) = self.pages.get(path) else {
            return fs::remove_file(path);
        };
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::write(path, page)
    }
}

fn described<T: ?Sized>(types: &[Registered<T>]) -> Vec<(&[String], &Schema)> {
    types
        .iter()
        .map(|it| (&it.names[..], &*it.schema))
        .collect()
}

/// The paths of the attributes that are new to this type; an empty one if the type is new itself.
fn added_to<'a>(additions: &'a str, name: &str) -> Vec<&'a str> {
    let rests = additions.lines().filter_map(|line| line.strip_prefix(name));
    let paths = rests.filter_map(|it| it.strip_prefix('.').or(it.is_empty().then_some("")));
    paths.collect()
}
