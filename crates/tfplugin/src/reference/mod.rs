//! The reference pages, in the Terraform Registry's layout, from the schemas and from `examples/`.

mod page;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use crate::{Provider, Registered};
use page::Page;

/// A kind of type, as the Registry's layout names it.
struct Section {
    title: &'static str,
    folder: &'static str,
    example: &'static str,
}

const RESOURCES: Section = Section {
    title: "Resource",
    folder: "resources",
    example: "resource.tf",
};
const DATA_SOURCES: Section = Section {
    title: "Data Source",
    folder: "data-sources",
    example: "data-source.tf",
};
const EPHEMERALS: Section = Section {
    title: "Ephemeral Resource",
    folder: "ephemeral-resources",
    example: "ephemeral-resource.tf",
};
const ACTIONS: Section = Section {
    title: "Action",
    folder: "actions",
    example: "action.tf",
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
        let name = provider.block.names.concat();
        let example = self.example([Path::new("examples/provider")
            .join(&name)
            .join("provider.tf")]);
        let index = Page {
            kind: "Provider",
            names: &provider.block.names,
            schema: &provider.block.schema,
            is_listed: false,
            example,
        };
        self.pages.insert(root.join("index.md"), index.to_string());
        let no_lists = &provider.lists[..0];
        self.add_section(
            &name,
            root,
            &RESOURCES,
            &provider.resources,
            &provider.lists,
        );
        self.add_section(&name, root, &DATA_SOURCES, &provider.data_sources, no_lists);
        self.add_section(&name, root, &EPHEMERALS, &provider.ephemerals, no_lists);
        self.add_section(&name, root, &ACTIONS, &provider.actions, no_lists);
    }

    fn add_section<T: ?Sized, L: ?Sized>(
        &mut self,
        provider: &str,
        root: &Path,
        section: &Section,
        types: &[Registered<T>],
        lists: &[Registered<L>],
    ) {
        let folder = root.join(section.folder);
        for Registered { names, schema, .. } in types {
            let examples = Path::new("examples").join(section.folder);
            let example = self.example(
                names
                    .iter()
                    .map(|name| examples.join(name).join(section.example)),
            );
            let page = Page {
                kind: section.title,
                is_listed: lists.iter().any(|list| list.names == *names),
                names,
                schema,
                example,
            };
            let file = page
                .name()
                .trim_start_matches(provider)
                .trim_start_matches('_');
            self.pages
                .insert(folder.join(format!("{file}.md")), page.to_string());
        }
        self.folders.push(folder);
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
