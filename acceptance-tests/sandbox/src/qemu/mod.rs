//! `/nodes/{node}/qemu`: virtual machines.

mod agent;
mod arguments;
mod boot;
mod clone;
mod cloud_init;
mod commands;
mod create;
mod disks;
pub mod drive;
mod migrate;
pub mod nic;
mod options;
mod pending;
mod privileges;
mod reassign;
mod restore;
mod update;
mod volumes;

pub use agent::has_agent;
pub use boot::{boot_order, prepare_boot, qemu_version};
pub use cloud_init::ip_settings;
pub use migrate::check_can_migrate;
pub use options::OPTIONS;
pub use pending::apply_pending;

use crate::{
    guest::{
        GUEST, Kind::Qemu, checks::may_clone, config, destroy::destroy, features, power, snapshots,
        status,
    },
    router::{Guard, Handler, Routes},
};

const CONFIGURE: &[&str] = &[
    "VM.Config.Disk",
    "VM.Config.CDROM",
    "VM.Config.CPU",
    "VM.Config.Memory",
    "VM.Config.Network",
    "VM.Config.HWType",
    "VM.Config.Options",
    "VM.Config.Cloudinit",
];

/// A method, a path under the VM's, the privileges of which any one will do, and the handler.
const CALLS: &[(&str, &str, &[&str], Handler)] = &[
    ("DELETE", "", &["VM.Allocate"], |cluster, call| {
        destroy(cluster, call, Qemu)
    }),
    ("GET", "/config", &["VM.Audit"], |cluster, call| {
        config::read(cluster, call, Qemu)
    }),
    ("PUT", "/config", CONFIGURE, update::at_once),
    ("POST", "/config", CONFIGURE, update::in_task),
    ("GET", "/pending", &["VM.Audit"], |cluster, call| {
        config::read_pending(cluster, call, Qemu)
    }),
    ("GET", "/cloudinit", &["VM.Audit"], cloud_init::changes),
    (
        "PUT",
        "/cloudinit",
        &["VM.Config.Cloudinit"],
        cloud_init::regenerate,
    ),
    ("PUT", "/unlink", &["VM.Config.Disk"], update::unlink),
    ("PUT", "/resize", &["VM.Config.Disk"], disks::resize),
    ("POST", "/move_disk", &["VM.Config.Disk"], disks::move_disk),
    ("POST", "/template", &["VM.Allocate"], disks::make_template),
    ("GET", "/migrate", &["VM.Migrate"], migrate::preconditions),
    ("POST", "/migrate", &["VM.Migrate"], migrate::migrate),
    ("GET", "/status/current", &["VM.Audit"], |cluster, call| {
        status::current(cluster, call, Qemu)
    }),
    (
        "POST",
        "/status/start",
        &["VM.PowerMgmt"],
        |cluster, call| power::start(cluster, call, Qemu),
    ),
    (
        "POST",
        "/status/stop",
        &["VM.PowerMgmt"],
        |cluster, call| power::stop(cluster, call, Qemu),
    ),
    (
        "POST",
        "/status/shutdown",
        &["VM.PowerMgmt"],
        |cluster, call| power::shutdown(cluster, call, Qemu),
    ),
    (
        "POST",
        "/status/reboot",
        &["VM.PowerMgmt"],
        |cluster, call| power::reboot(cluster, call, Qemu),
    ),
    ("POST", "/status/reset", &["VM.PowerMgmt"], boot::reset),
    ("POST", "/status/suspend", &["VM.PowerMgmt"], boot::suspend),
    ("POST", "/status/resume", &["VM.PowerMgmt"], boot::resume),
    ("GET", "/feature", &["VM.Audit"], |cluster, call| {
        features::read(cluster, call, Qemu)
    }),
    ("GET", "/snapshot", &["VM.Audit"], |cluster, call| {
        snapshots::list(cluster, call, Qemu)
    }),
    ("POST", "/snapshot", &["VM.Snapshot"], |cluster, call| {
        snapshots::take(cluster, call, Qemu)
    }),
    (
        "DELETE",
        "/snapshot/{snapname}",
        &["VM.Snapshot"],
        |cluster, call| snapshots::delete(cluster, call, Qemu),
    ),
    (
        "GET",
        "/snapshot/{snapname}/config",
        &["VM.Snapshot", "VM.Snapshot.Rollback", "VM.Audit"],
        |cluster, call| snapshots::read(cluster, call, Qemu),
    ),
    (
        "PUT",
        "/snapshot/{snapname}/config",
        &["VM.Snapshot"],
        |cluster, call| snapshots::describe(cluster, call, Qemu),
    ),
    (
        "POST",
        "/snapshot/{snapname}/rollback",
        &["VM.Snapshot", "VM.Snapshot.Rollback"],
        |cluster, call| snapshots::roll_back(cluster, call, Qemu),
    ),
];

pub fn routes(routes: &mut Routes) {
    routes.get("/nodes/{node}/qemu", |cluster, call| {
        status::list(cluster, call, Qemu)
    });
    routes.post("/nodes/{node}/qemu", create::create);
    routes
        .post("/nodes/{node}/qemu/{vmid}/clone", clone::clone)
        .guard(Guard::Custom(may_clone));
    for (method, path, privileges, handler) in CALLS {
        routes
            .add(
                method,
                &format!("/nodes/{{node}}/qemu/{{vmid}}{path}"),
                *handler,
            )
            .needs_any(GUEST, privileges);
    }
    agent::routes(routes);
    routes.take_digests(&[
        "PUT */qemu/{vmid}/config",
        "POST */qemu/{vmid}/config",
        "PUT */qemu/{vmid}/resize",
        "POST */qemu/{vmid}/move_disk",
    ]);
}
