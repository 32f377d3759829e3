//! What every object must do. A second workspace stands for whoever else changes the cluster, and
//! its imports show what Proxmox really holds.

use pve_sandbox::{Fault, Sandbox, When};
use serde_json::{Value as Json, json};
use terraform_provider_proxmox::proxmox::object::{Create, Destroy, Managed, Names, NotInSource};
use tfplugin::driver::Change;
use tfplugin::{Attr, Value};

use crate::sample::Sample;
use crate::workspace::{InProcess, Workspace, finish};

const SECRETS: [&str; 4] = ["password", "bind_password", "client_key", "influx_token"];
const NONE: &Json = &Json::Null;
/// More than the client repeats any request by itself.
const LOCKED_TIMES: usize = 5;

fn import_id(sample: &Sample) -> String {
    Managed::new(sample.object()).import_id_of(&sample.named().into())
}

fn identity(sample: &Sample) -> Json {
    let names = Managed::new(sample.object()).identity().into_iter();
    names
        .map(|name| (name, sample.named()[name].clone()))
        .collect()
}

fn outsider(sample: &Sample, pve: &Sandbox) -> Result<InProcess, String> {
    let mut other = InProcess::new(&sample.name, pve);
    other.adopt(import_id(sample).into()).map(|()| other)
}

#[track_caller]
fn settle(ours: &mut impl Workspace, config: &Json, change: Change) {
    assert_eq!(ours.apply(config), Ok(change), "{config}");
    assert_eq!(ours.plan(config), Ok(Change::Nothing), "{config}");
}

/// Every field that `written` gives is so in `held`, in whatever order. No secret is read back.
fn holds(held: &Json, written: &Json) -> bool {
    match (held, written) {
        (_, Json::Object(fields)) => fields
            .iter()
            .all(|(name, value)| SECRETS.contains(&name.as_str()) || holds(&held[name], value)),
        (Json::Array(held), Json::Array(written)) => {
            held.len() == written.len()
                && written
                    .iter()
                    .all(|item| held.iter().any(|it| holds(it, item)))
        }
        // Proxmox ends notes with a line break.
        (Json::String(held), Json::String(written)) => held.trim_end() == written,
        _ => held == written,
    }
}

#[track_caller]
fn assert_proxmox_holds(sample: &Sample, pve: &Sandbox, config: &Json) {
    let held = outsider(sample, pve).unwrap().state();
    assert!(holds(&held, config), "{held}\nlacks some of\n{config}");
}

/// A secret cannot be read, so it is sent.
fn after_import(sample: &Sample) -> Change {
    match SECRETS
        .iter()
        .any(|name| sample.required.contains_key(*name))
    {
        true => Change::Update,
        false => Change::Nothing,
    }
}

/// Picks the writes of one method, which a login is not.
fn writes(sample: &Sample, method: &str) -> When {
    let fixed_part = sample.object().path.split("/{").next().unwrap_or_default();
    When::request(method, &format!("/{fixed_part}*"))
}

fn update_method(sample: &Sample) -> &'static str {
    match sample.object().is_updated_by_post {
        true => "POST",
        false => "PUT",
    }
}

fn updates(sample: &Sample) -> When {
    writes(sample, update_method(sample))
}

fn creates(sample: &Sample) -> When {
    match sample.object().create {
        Create::Singleton => updates(sample),
        _ => writes(sample, "POST"),
    }
}

fn assert_destroyed(sample: &Sample, pve: &Sandbox, ours: &impl Workspace) {
    assert_eq!(&ours.state(), NONE);
    match (sample.object().destroy, outsider(sample, pve)) {
        (Destroy::Delete, Err(error)) => assert!(error.contains("non-existent"), "{error}"),
        (Destroy::Delete, Ok(_)) => panic!("it is still there"),
        (Destroy::Keep, other) => assert!(holds(&other.unwrap().state(), &sample.second())),
        (Destroy::Reset, other) => assert!(!holds(&other.unwrap().state(), &sample.second())),
    }
}

pub fn life_cycle<W: Workspace>(sample: &Sample, pve: &Sandbox, ours: &mut W) {
    let (object, first, second) = (sample.object(), sample.first(), sample.second());
    pve.inject(creates(sample).times(LOCKED_TIMES), Fault::HeldLock);
    settle(ours, &first, Change::Create);
    pve.clear_faults();
    if sample.is_fixed {
        assert_eq!(ours.import(&import_id(sample), &first), Change::Update);
        ours.apply(&first).unwrap();
        assert_eq!(ours.apply(&first), Ok(Change::Nothing));
        assert!(ours.list().contains(&identity(sample)));
        assert_eq!(ours.apply(NONE), Ok(Change::Destroy));
        return assert_destroyed(sample, pve, ours);
    }
    assert_proxmox_holds(sample, pve, &first);

    pve.clear_requests();
    pve.inject(updates(sample), Fault::ResetAfter);
    settle(ours, &second, Change::Update);
    let requests = pve.requests();
    let put = requests
        .iter()
        .find(|request| request.is_write() && request.method == update_method(sample))
        .unwrap();
    assert_eq!(put.params.contains_key("digest"), sample.digest);
    assert_proxmox_holds(sample, pve, &second);

    let mut other = outsider(sample, pve).unwrap();
    assert_eq!(other.apply(&first), Ok(Change::Update));
    assert_eq!(ours.apply(&second), Ok(Change::Update), "after drift");
    let change = ours.import(&import_id(sample), &second);
    assert_eq!(change, after_import(sample));
    if change != Change::Nothing {
        ours.apply(&second).unwrap();
    }

    if object.data_source {
        let read = ours.data(&sample.name, &identity(sample));
        let mut shown = second.clone();
        let hidden = sample.attributes().into_iter();
        for attribute in hidden.filter(|it| it.extension::<NotInSource>().is_some()) {
            shown.as_object_mut().unwrap().remove(attribute.name);
        }
        assert!(
            holds(&read, &shown) && read["id"] == ours.state()["id"],
            "{read}"
        );
    }
    if let Some(plural) = object.plural {
        let read = ours.data(&Names::Both(plural.name).all()[0], &json!({}));
        assert_eq!(read[plural.attribute], json!([import_id(sample)]));
    }
    if identity(sample) != json!({}) {
        assert!(ours.list().contains(&identity(sample)));
    }
    if object.destroy == Destroy::Delete {
        assert_eq!(other.apply(NONE), Ok(Change::Destroy));
        assert_eq!(
            ours.apply(&second),
            Ok(Change::Create),
            "after it was deleted"
        );
    }
    assert_eq!(ours.apply(NONE), Ok(Change::Destroy));
    assert_destroyed(sample, pve, ours);
}

/// What needs too many runs for a real CLI. It begins where [`life_cycle`] ends.
pub fn details(sample: &Sample, pve: &Sandbox, ours: &mut InProcess) {
    let (object, first, second) = (sample.object(), sample.first(), sample.second());
    pve.inject(creates(sample), Fault::ResetAfter);
    if ours.apply(&first).is_err() {
        assert!(ours.instance.is_tainted, "a lost reply left an orphan");
        assert!(pve.wait_for_tasks(std::time::Duration::from_secs(10)));
        settle(ours, &first, Change::Replace);
    }
    pve.inject(updates(sample).times(LOCKED_TIMES), Fault::HeldLock);
    if !sample.is_fixed {
        settle(ours, &second, Change::Update);
    }
    pve.clear_faults();

    for attribute in sample.attributes() {
        if sample.second.contains_key(attribute.name)
            && !sample.required.contains_key(attribute.name)
        {
            clear(sample, pve, ours, &attribute);
        }
    }
    if sample.digest {
        let stale = "detected modified configuration - file changed by other user? Try again.";
        pve.inject(updates(sample).times(2), Fault::Reply(500, stale.into()));
        settle(ours, &first, Change::Update);
        settle(ours, &second, Change::Update);
    }
    if identity(sample) != json!({}) && !sample.is_fixed {
        ours.adopt(identity(sample)).unwrap();
        assert_eq!(ours.apply(&second), Ok(after_import(sample)));
    }
    if after_import(sample) == Change::Nothing && !sample.is_fixed {
        let mut other = outsider(sample, pve).unwrap();
        let generated = finish(other.driver.generate(&other.instance)).unwrap();
        let plan = other.plan(&generated.to_json());
        assert_eq!(plan, Ok(Change::Nothing), "{generated}");
    }
    if object.create != Create::Singleton {
        let mut twin = InProcess::new(&sample.name, pve);
        let refusal = twin.apply(&second).unwrap_err();
        assert!(
            refusal.contains("terraform import") && twin.state().is_null(),
            "{refusal}"
        );
    }
    // No failure to read is taken for absence, whatever it says.
    pve.inject(
        writes(sample, "GET").always(),
        Fault::Reply(403, "'x' does not exist, not found".into()),
    );
    assert!(ours.plan(&second).is_err() && !ours.state().is_null());
    pve.clear_faults();

    pve.inject(
        writes(sample, "DELETE").times(LOCKED_TIMES),
        Fault::HeldLock,
    );
    pve.inject(
        writes(sample, "DELETE").skip(LOCKED_TIMES),
        Fault::ResetAfter,
    );
    assert_eq!(ours.apply(NONE), Ok(Change::Destroy));
    assert_destroyed(sample, pve, ours);
}

/// Left out, an option goes back to its default, unless it is computed and has none. One of
/// an object that is managed in part is removed even then.
fn clear(sample: &Sample, pve: &Sandbox, ours: &mut InProcess, attribute: &Attr) {
    let (name, mut config) = (attribute.name, sample.second());
    let written = config.as_object_mut().unwrap().remove(name).unwrap();
    let stays = attribute.computed
        && attribute.default.is_null()
        && !sample.object().partial
        && attribute
            .extension::<terraform_provider_proxmox::proxmox::object::ResetOnRemoval>()
            .is_none();
    let is_default = attribute.default.to_json() == written;
    settle(
        ours,
        &config,
        if stays || is_default {
            Change::Nothing
        } else {
            Change::Update
        },
    );
    let held = &outsider(sample, pve).unwrap().state()[name];
    assert_eq!(
        holds(held, &written),
        stays || is_default,
        "{name} is {held}"
    );
    assert!(
        attribute.default.is_null() || attribute.same(&held.into(), &Value::Null, true),
        "{name} is {held}"
    );
    ours.apply(&sample.second()).unwrap();
}
