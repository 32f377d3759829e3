//! Finds the provider under test and the outside programs.

use std::env;
use std::path::{Path, PathBuf};

fn search_path() -> Vec<PathBuf> {
    let mut dirs: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    // An ordinary user's PATH often leaves out the folders that hold sshd.
    dirs.extend(["/usr/sbin", "/sbin"].map(PathBuf::from));
    dirs
}

pub(crate) fn search(name: &str) -> Option<PathBuf> {
    search_path()
        .into_iter()
        .map(|dir| dir.join(name))
        .find(|path| path.is_file())
}

/// The path of an outside program, from `PATH`.
pub fn find(name: &str) -> PathBuf {
    search(name).unwrap_or_else(|| panic!("`{name}` is not on PATH; `make test` installs it"))
}

/// The root of the checkout.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .parent()
        .expect("the crate is inside the workspace")
}

/// The built provider, which Cargo puts beside the running program or one folder above it.
/// `PROVIDER_BINARY` names another, such as one unpacked from a release archive.
pub fn provider() -> PathBuf {
    if let Some(path) = env::var_os("PROVIDER_BINARY") {
        return Path::new(&path)
            .canonicalize()
            .expect("PROVIDER_BINARY names a file");
    }
    let running = env::current_exe().expect("the running program has a path");
    let mut candidates = running
        .ancestors()
        .skip(1)
        .take(2)
        .map(|dir| dir.join("terraform-provider-proxmox"));
    candidates.find(|path| path.is_file()).expect(
        "the provider is not built: run `cargo build --workspace --bin terraform-provider-proxmox` first",
    )
}

/// The real hashicorp/consul provider, where conda-forge's package puts it: in a mirror beside a
/// folder on `PATH`.
pub fn consul_peer() -> PathBuf {
    let children = |dir: PathBuf| {
        dir.read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
    };
    search_path()
        .into_iter()
        .map(|bin| bin.join("../plugins/registry.terraform.io/hashicorp/consul"))
        .flat_map(children) // versions
        .flat_map(children) // platforms
        .flat_map(children)
        .find(|path| path.is_file())
        .expect("hashicorp/consul's provider is not installed. `make test` installs it.")
}
