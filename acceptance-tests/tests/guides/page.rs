//! A Markdown page of the repository, taken apart.

use std::path::{Path, PathBuf};

use acceptance_tests::programs;
use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

#[derive(Default)]
pub struct Page {
    pub path: PathBuf,
    /// Each fenced block, with its language.
    code: Vec<(String, String)>,
    pub links: Vec<String>,
    pub anchors: Vec<String>,
}

impl Page {
    pub fn guide(name: &str) -> Self {
        Self::read(&programs::repository().join(format!("docs/guides/{name}.md")))
    }

    /// Those in `folder` and below it.
    pub fn all_in(folder: &Path) -> Vec<Self> {
        let entries = folder.read_dir().unwrap().map(|it| it.unwrap().path());
        let pages = entries.flat_map(|path| match path.extension() {
            None => Self::all_in(&path),
            Some(ending) => Vec::from_iter((ending == "md").then(|| Self::read(&path))),
        });
        pages.collect()
    }

    pub fn read(path: &Path) -> Self {
        let markdown = std::fs::read_to_string(path).unwrap();
        let mut page = Self {
            path: path.to_owned(),
            ..Self::default()
        };
        let (mut text, mut language) = (String::new(), String::new());
        let options = Options::ENABLE_TABLES | Options::ENABLE_YAML_STYLE_METADATA_BLOCKS;
        for event in Parser::new_ext(&markdown, options) {
            match event {
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.to_string());
                }
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(name))) => {
                    (text, language) = (String::new(), name.to_string());
                }
                Event::Start(Tag::Heading { .. }) => text.clear(),
                Event::Text(piece) | Event::Code(piece) => text += &piece,
                Event::End(TagEnd::CodeBlock) => page.code.push((language.clone(), text.clone())),
                Event::End(TagEnd::Heading(_)) => page.anchors.push(anchor(&text)),
                _ => {}
            }
        }
        page
    }

    pub fn blocks(&self, language: &str) -> Vec<&str> {
        let blocks = self.code.iter().filter(|(it, _)| it == language);
        blocks.map(|(_, code)| code.as_str()).collect()
    }

    /// The first configuration, and the later ones that add to it rather than show a fragment.
    pub fn configuration(&self) -> (&str, Vec<&str>) {
        let blocks = self.blocks("terraform");
        let (first, later) = blocks.split_first().expect("the page has a configuration");
        let adds = |hcl: &&str| {
            let mut lines = hcl.lines().filter(|line| !line.starts_with('#'));
            let word = lines.next().and_then(|line| line.split(' ').next());
            matches!(
                word,
                Some("resource" | "data" | "output" | "variable" | "locals")
            )
        };
        (first, later.iter().copied().filter(adds).collect())
    }
}

/// As GitHub and the registries make it.
fn anchor(heading: &str) -> String {
    let is_kept = |it: &char| it.is_alphanumeric() || " -_".contains(*it);
    let kept: String = heading.chars().filter(is_kept).collect();
    kept.to_lowercase().replace(' ', "-")
}
