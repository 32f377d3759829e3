//! Getting files onto a storage: `upload` and `download-url`.

use super::{fetch, files, safe_name};
use crate::{
    cluster::Cluster,
    error::{Error, Result, die},
    guest::checks::refuse_if,
    router::{Call, Guard, Routes},
    tasks::{Log, Task},
};
use serde_json::Value;
use std::{
    fmt::Display,
    fs,
    path::{Path, PathBuf},
    process::Stdio,
    sync::Arc,
};
use tempfile::NamedTempFile;
use tokio::process::Command;

pub fn routes(routes: &mut Routes) {
    let upload = routes.post("/nodes/{node}/storage/{storage}/upload", upload);
    upload
        .needs("/storage/{storage}", &["Datastore.AllocateTemplate"])
        .not_proxied()
        .without_quorum();
    routes
        .post("/nodes/{node}/storage/{storage}/download-url", download)
        .guard(Guard::Custom(may_download))
        .without_quorum();
    routes
        .get("/nodes/{node}/query-url-metadata", query_url)
        .guard(Guard::Custom(may_reach_out));
}

fn may_reach_out(cluster: &Cluster, call: &Call) -> Result<()> {
    let on_node = || {
        cluster.check(
            call,
            &format!("/nodes/{}", call.node()),
            &["Sys.AccessNetwork"],
        )
    };
    cluster
        .check(call, "/", &["Sys.Audit", "Sys.Modify"])
        .or_else(|_| on_node())
        .map_err(|_| Error::denied())
}

fn may_download(cluster: &Cluster, call: &Call) -> Result<()> {
    cluster.check(
        call,
        &format!("/storage/{}", call.required("storage")?),
        &["Datastore.AllocateTemplate"],
    )?;
    may_reach_out(cluster, call)
}

/// Where a file is to go.
pub(super) struct Target {
    node: String,
    storage: String,
    /// Such as `iso/x.iso`.
    name: String,
    path: PathBuf,
}

impl Target {
    fn of(cluster: &Cluster, call: &Call) -> Result<Self> {
        let file = safe_name(call.required("filename")?);
        Self::named(cluster, call, call.required("content")?, &file)
    }

    pub(super) fn named(cluster: &Cluster, call: &Call, content: &str, file: &str) -> Result<Self> {
        let storage = cluster.storage_on(call.node(), call.required("storage")?)?;
        if !storage.is_file_based() {
            let detail = if call.has("url") {
                ", not a file based storage!"
            } else {
                ""
            };
            return die(format!(
                "can't upload to storage type '{}'{detail}",
                storage.kind()
            ));
        }
        if !matches!(content, "iso" | "vztmpl" | "import") {
            return Err(Error::param(
                "content",
                format!("upload content type '{content}' not allowed"),
            ));
        }
        let name = format!("{content}/{file}");
        let Some(path) = storage.file_path(&name).filter(|_| !file.ends_with(".ovf")) else {
            let problem = if content == "import" {
                "invalid filename or wrong extension"
            } else {
                "wrong file extension"
            };
            return Err(Error::param("filename", problem));
        };
        match (storage.holds(content), call.has("url")) {
            (true, _) => Ok(Self {
                node: call.node().to_owned(),
                storage: storage.id.clone(),
                name,
                path,
            }),
            (false, true) => die(format!(
                "storage '{}' is not configured for content-type '{content}'",
                storage.id
            )),
            (false, false) => die(format!(
                "storage '{}' does not support '{content}' content",
                storage.id
            )),
        }
    }

    /// Proxmox has `qemu-img` open a disk image before it is put in place. `shown` is its name for the file.
    fn check_image(&self, source: &Path, shown: impl Display) -> Result<()> {
        let is_qcow2 = self.name.starts_with("import/") && self.name.ends_with(".qcow2");
        refuse_if(
            is_qcow2 && files::qcow2_size(source).is_none(),
            format!("qemu-img: Could not open '{shown}': Image is not in qcow2 format"),
        )
    }

    pub(super) fn install(self, cluster: &mut Cluster, log: &mut Log, source: &Path) -> Result<()> {
        let existed = self.path.exists();
        #[cfg(unix)]
        fs::set_permissions(source, std::os::unix::fs::PermissionsExt::from_mode(0o644))?;
        self.path.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::rename(source, &self.path)?;
        log.line(format!("target file: {}", self.path.display()));
        if let Some(storage) = cluster
            .storages
            .get_mut(&self.storage)
            .filter(|storage| !storage.is_shared())
        {
            if !existed {
                storage
                    .placed_on
                    .insert(self.name.clone(), Default::default());
            }
            if let Some(nodes) = storage.placed_on.get_mut(&self.name) {
                nodes.insert(self.node);
            }
        }
        Ok(())
    }
}

struct Checksum {
    algorithm: String,
    expected: String,
}

impl Checksum {
    fn of(call: &Call) -> Result<Option<Self>> {
        let Some(expected) = call.text("checksum") else {
            return Ok(None);
        };
        match call.required("checksum-algorithm")? {
            algorithm @ ("md5" | "sha1" | "sha224" | "sha256" | "sha384" | "sha512") => {
                Ok(Some(Self {
                    algorithm: algorithm.to_owned(),
                    expected,
                }))
            }
            other => Err(Error::param(
                "checksum-algorithm",
                format!("unknown algorithm '{other}'"),
            )),
        }
    }

    /// Uses coreutils, which hashes gigabytes far faster than an unoptimised build would.
    async fn verify(&self, file: &Path) -> Result<()> {
        let output = run(Command::new(format!("{}sum", self.algorithm))
            .stdin(fs::File::open(file)?)
            .stdout(Stdio::piped()))
        .await?;
        let got = output.split_whitespace().next().unwrap_or_default();
        if got.eq_ignore_ascii_case(&self.expected) {
            Ok(())
        } else {
            die(format!(
                "checksum mismatch: got '{got}' != expect '{}'",
                self.expected
            ))
        }
    }
}

async fn run(command: &mut Command) -> Result<String> {
    let program = command.as_std().get_program().display().to_string();
    let failed = |reason: String| Error::new(format!("command '{program}' failed: {reason}"));
    let child = command.kill_on_drop(true).stderr(Stdio::null()).spawn();
    let output = child
        .map_err(|error| failed(error.to_string()))?
        .wait_with_output()
        .await?;
    if !output.status.success() {
        return Err(failed(format!(
            "exit code {}",
            output.status.code().unwrap_or(-1)
        )));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

fn upload(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    cluster.check_node_exists(call.node())?;
    let (target, checksum) = (Target::of(cluster, call)?, Checksum::of(call)?);
    let Some(received) = call.upload.clone() else {
        return die("missing temporary file name");
    };
    if !cluster.is_online(call.node()) {
        return die(format!(
            "can't activate storage '{}' on node '{}': No route to host",
            target.storage, target.node
        ));
    }
    let mut task = Task::new(&call.received_by, "imgcopy", "");
    if let Some(checksum) = checksum {
        let received = received.clone();
        task = task.awaiting(async move { checksum.verify(&received).await });
    }
    task.on_end(move |cluster, log| {
        target.check_image(&received, received.display())?;
        target.install(cluster, log, &received)
    })
    .spawn(cluster, call)
}

fn download(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let (target, checksum) = (Target::of(cluster, call)?, Checksum::of(call)?);
    let source = fetch::Source::of(call)?;
    let task = Task::new(
        call.node(),
        "download",
        safe_name(call.required("filename")?),
    );
    let compression = call.text("compression");
    if compression.is_some() && !target.name.starts_with("iso/") {
        let refusal = format!(
            "decompression not supported for {}",
            call.required("content")?
        );
        return task.on_start(|_, _| die(refusal)).spawn(cluster, call);
    }
    if cluster
        .storage(&target.storage)?
        .file(&target.node, &target.name)
        .is_some()
    {
        let keep = async move {
            match checksum {
                Some(checksum) => checksum
                    .verify(&target.path)
                    .await
                    .map_err(|error| Error::new(format!("{error}, aborting"))),
                None => die(format!(
                    "refusing to override existing file '{}'",
                    target.path.display()
                )),
            }
        };
        return task.awaiting(keep).spawn(cluster, call);
    }
    let scratch = || {
        NamedTempFile::with_prefix_in("download-", &cluster.directory)
            .map(NamedTempFile::into_temp_path)
    };
    let (raw, finished) = (scratch()?, Arc::new(scratch()?));
    let result = finished.clone();
    let work = async move {
        source.save(&raw).await?;
        if let Some(checksum) = checksum {
            checksum.verify(&raw).await?;
        }
        match compression {
            Some(compression) => decompress(&compression, &raw, &result).await,
            None => Ok(fs::rename(&raw, &*result)?),
        }
    };
    task.awaiting(work)
        .on_end(move |cluster, log| {
            let shown = format!("{}.tmp_dwnl.1", target.path.display());
            target
                .check_image(&finished, shown)
                .map_err(|error| error.context("failed to verify file"))?;
            target.install(cluster, log, &finished)
        })
        .spawn(cluster, call)
}

async fn decompress(compression: &str, from: &Path, to: &Path) -> Result<()> {
    let program = match compression {
        "gz" => "gzip",
        "zst" => "zstd",
        "bz2" => "bzip2",
        "lzo" => "lzop",
        _ => return die("no decompression method found"),
    };
    let mut command = Command::new(program);
    command
        .args(["-d", "-c"])
        .stdin(fs::File::open(from)?)
        .stdout(fs::File::create(to)?);
    run(&mut command).await.map(drop)
}

fn query_url(_: &mut Cluster, call: &Call) -> Result<Value> {
    call.reply_later(fetch::Source::of(call)?.metadata())
}
