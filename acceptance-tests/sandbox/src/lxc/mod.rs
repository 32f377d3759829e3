//! `/nodes/{node}/lxc`: containers.

mod clone;
mod create;
mod options;
mod privileges;
mod restore;
mod runtime;
mod update;
mod volumes;

pub use options::{MOUNT_POINT, NIC, OPTIONS};
pub use runtime::{check_can_migrate, prepare_boot};
pub use update::apply_pending;

use crate::{
    guest::{
        GUEST, Kind::Lxc, checks::may_clone, config, destroy::destroy, features, power, snapshots,
        status,
    },
    router::{Guard, Handler, Routes},
};

const CONFIGURE: &[&str] = &[
    "VM.Config.Disk",
    "VM.Config.CPU",
    "VM.Config.Memory",
    "VM.Config.Network",
    "VM.Config.Options",
];

/// A method, a path under the container's, the privileges of which any one will do, and the handler.
const CALLS: &[(&str, &str, &[&str], Handler)] = &[
    ("DELETE", "", &["VM.Allocate"], |cluster, call| {
        destroy(cluster, call, Lxc)
    }),
    ("GET", "/config", &["VM.Audit"], |cluster, call| {
        config::read(cluster, call, Lxc)
    }),
    ("PUT", "/config", CONFIGURE, update::update),
    ("GET", "/pending", &["VM.Audit"], |cluster, call| {
        config::read_pending(cluster, call, Lxc)
    }),
    ("GET", "/interfaces", &["VM.Audit"], runtime::interfaces),
    ("PUT", "/resize", &["VM.Config.Disk"], volumes::resize),
    (
        "POST",
        "/move_volume",
        &["VM.Config.Disk"],
        volumes::move_volume,
    ),
    (
        "POST",
        "/template",
        &["VM.Allocate"],
        volumes::make_template,
    ),
    ("POST", "/migrate", &["VM.Migrate"], runtime::migrate),
    ("GET", "/status/current", &["VM.Audit"], |cluster, call| {
        status::current(cluster, call, Lxc)
    }),
    (
        "POST",
        "/status/start",
        &["VM.PowerMgmt"],
        |cluster, call| power::start(cluster, call, Lxc),
    ),
    (
        "POST",
        "/status/stop",
        &["VM.PowerMgmt"],
        |cluster, call| power::stop(cluster, call, Lxc),
    ),
    (
        "POST",
        "/status/shutdown",
        &["VM.PowerMgmt"],
        |cluster, call| power::shutdown(cluster, call, Lxc),
    ),
    (
        "POST",
        "/status/reboot",
        &["VM.PowerMgmt"],
        |cluster, call| power::reboot(cluster, call, Lxc),
    ),
    ("GET", "/feature", &["VM.Audit"], |cluster, call| {
        features::read(cluster, call, Lxc)
    }),
    ("GET", "/snapshot", &["VM.Audit"], |cluster, call| {
        snapshots::list(cluster, call, Lxc)
    }),
    ("POST", "/snapshot", &["VM.Snapshot"], |cluster, call| {
        snapshots::take(cluster, call, Lxc)
    }),
    (
        "DELETE",
        "/snapshot/{snapname}",
        &["VM.Snapshot"],
        |cluster, call| snapshots::delete(cluster, call, Lxc),
    ),
    (
        "GET",
        "/snapshot/{snapname}/config",
        &["VM.Snapshot", "VM.Snapshot.Rollback", "VM.Audit"],
        |cluster, call| snapshots::read(cluster, call, Lxc),
    ),
    (
        "PUT",
        "/snapshot/{snapname}/config",
        &["VM.Snapshot"],
        |cluster, call| snapshots::describe(cluster, call, Lxc),
    ),
    (
        "POST",
        "/snapshot/{snapname}/rollback",
        &["VM.Snapshot", "VM.Snapshot.Rollback"],
        |cluster, call| snapshots::roll_back(cluster, call, Lxc),
    ),
];

pub fn routes(routes: &mut Routes) {
    routes.get("/nodes/{node}/lxc", |cluster, call| {
        status::list(cluster, call, Lxc)
    });
    routes.post("/nodes/{node}/lxc", create::create);
    routes
        .post("/nodes/{node}/lxc/{vmid}/clone", clone::clone)
        .guard(Guard::Custom(may_clone));
    for (method, path, privileges, handler) in CALLS {
        routes
            .add(
                method,
                &format!("/nodes/{{node}}/lxc/{{vmid}}{path}"),
                *handler,
            )
            .needs_any(GUEST, privileges);
    }
    routes.take_digests(&[
        "PUT */lxc/{vmid}/config",
        "PUT */lxc/{vmid}/resize",
        "POST */lxc/{vmid}/move_volume",
    ]);
}
