//! Cloud-init's addresses for a network device go when the device does. Left behind, they would
//! come back with the next device at that position.

use pve::api::Options;
use tfplugin::{Plan, Value};

const BLOCKS: &str = "initialization.0.ip_config";

/// Takes out of the plan the blocks that only the state has, as after an import.
pub fn plan(plan: &mut Plan) {
    let (devices, written) = (&plan.planned["network_device"], plan.config.at(BLOCKS));
    let (before, after) = (
        plan.prior["network_device"].items().len(),
        devices.items().len(),
    );
    if devices.is_unknown() || written.is_unknown() || after >= before {
        return;
    }
    let kept = after.max(written.items().len());
    if let Some(Value::List(blocks)) = plan.planned.at_mut(BLOCKS) {
        blocks.truncate(kept);
    }
}

/// Takes out of `target` those that no block stands for, as a clone's inherited ones.
pub fn remove_with_devices(options: &Options, wanted: &Value, target: &mut Options) {
    let listed = [&wanted["network_device"], wanted.at(BLOCKS)].map(|list| list.items().len());
    for (key, _) in options.iter() {
        let index = key
            .strip_prefix("net")
            .and_then(|index| index.parse::<usize>().ok());
        if let Some(index) = index.filter(|index| listed.iter().all(|count| index >= count))
            && target.get(key).is_none()
        {
            target.remove(&format!("ipconfig{index}"));
        }
    }
}
