use acceptance_tests::{Scenario, programs};

use crate::page::Page;

fn pages() -> Vec<Page> {
    let root = programs::repository();
    let beside = ["README.md", "CONTRIBUTING.md"].map(|name| Page::read(&root.join(name)));
    Vec::from_iter(Page::all_in(&root.join("docs")).into_iter().chain(beside))
}

/// A registry publishes `docs/` alone.
#[test]
fn every_link_leads_somewhere_and_none_leaves_the_docs() {
    let docs = programs::repository().join("docs").canonicalize().unwrap();
    let (pages, mut broken, mut followed) = (pages(), Vec::new(), 0);
    for page in &pages {
        let from = page.path.canonicalize().unwrap();
        for link in &page.links {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = match file {
                "" => Ok(from.clone()),
                _ => from.with_file_name(file).canonicalize(),
            };
            let holds = target.is_ok_and(|target| {
                (target.starts_with(&docs) || !from.starts_with(&docs))
                    && (anchor.is_empty() || Page::read(&target).anchors.contains(&anchor.into()))
            });
            broken.extend((!holds).then(|| format!("{}: {link}", from.display())));
            followed += 1;
        }
    }
    assert!(followed > 100 && broken.is_empty(), "{broken:#?}");
}

#[test]
fn every_configuration_of_a_guide_is_formatted() {
    let tf = Scenario::new();
    let root = programs::repository();
    let readme = Page::read(&root.join("README.md"));
    for page in Page::all_in(&root.join("docs/guides"))
        .iter()
        .chain([&readme])
    {
        let name = page.path.file_stem().unwrap().display();
        for (index, hcl) in page.blocks("terraform").iter().enumerate() {
            tf.write(&format!("{name}-{index}.tf"), hcl);
        }
    }
    tf.run(&["fmt", "-check", "-diff", "-no-color"]).succeeds();
}
