//! Pulls of OCI images. No registry is asked: an image is the text of its reference, and the tag
//! `missing` is not there.

use super::{safe_name, transfer::Target};
use crate::{
    cluster::Cluster,
    error::Result,
    guest::checks::refuse_if,
    router::{Call, Routes},
    tasks::Task,
};
use serde_json::Value;
use tempfile::NamedTempFile;

pub fn routes(routes: &mut Routes) {
    routes
        .post("/nodes/{node}/storage/{storage}/oci-registry-pull", pull)
        .needs("/storage/{storage}", &["Datastore.AllocateTemplate"]);
}

fn pull(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    cluster.check(
        call,
        &format!("/nodes/{}", call.node()),
        &["Sys.AccessNetwork"],
    )?;
    let reference = call.required("reference")?.to_owned();
    let file = format!(
        "{}.tar",
        safe_name(call.get("filename").unwrap_or(&reference))
    );
    let target = Target::named(cluster, call, "vztmpl", &file)?;
    let storage = cluster.storage(call.required("storage")?)?;
    refuse_if(
        storage
            .file(call.node(), &format!("vztmpl/{file}"))
            .is_some(),
        format!("refusing to override existing file '{file}'"),
    )?;
    let task = Task::new(call.node(), "ociregistrypull", &file).on_end(move |cluster, log| {
        refuse_if(
            reference.ends_with(":missing"),
            format!("command 'skopeo copy docker://{reference}' failed: exit code 2"),
        )?;
        let scratch = NamedTempFile::with_prefix_in("pull-", &cluster.directory)?;
        std::fs::write(&scratch, reference)?;
        target.install(cluster, log, scratch.path())
    });
    task.spawn(cluster, call)
}
