//! A firewall's options. Those never set are left out of the reply.

use super::{Scope, Table};
use crate::{
    cluster::Cluster,
    error::{Error, Result},
    property,
    router::Call,
};
use serde_json::Value;

pub const ROUTES: Table = &[("GET", "/options", read), ("PUT", "/options", update)];

fn known(scope: &Scope) -> &'static str {
    match scope {
        Scope::Cluster => "ebtables enable log_ratelimit policy_forward policy_in policy_out",
        Scope::Guest(_) => {
            "dhcp enable ipfilter log_level_in log_level_out macfilter ndp policy_in policy_out radv"
        }
        Scope::Node(_) => {
            "enable log_level_forward log_level_in log_level_out log_nf_conntrack ndp nf_conntrack_allow_invalid \
             nf_conntrack_helpers nf_conntrack_max nf_conntrack_tcp_timeout_established nf_conntrack_tcp_timeout_syn_recv \
             nftables nosmurfs protection_synflood protection_synflood_burst protection_synflood_rate smurf_log_level \
             tcp_flags_log_level tcpflags"
        }
    }
}

fn read(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let options = &cluster.firewall(call).options;
    let mut reply = property::to_json(
        options,
        &options.keys().map(String::as_str).collect::<Vec<_>>(),
    );
    reply["digest"] = property::digest(options).into();
    Ok(reply)
}

fn update(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let options = &mut cluster.lock_firewall(call)?.options;
    property::check_digest(call.get("digest"), &property::digest(options))?;
    let deleted = call.list("delete");
    if let Some(key) = deleted.iter().find(|key| {
        !known(&Scope::of(call))
            .split(' ')
            .any(|known| known == **key)
    }) {
        return Err(Error::param("delete", format!("no such option '{key}'")));
    }
    options.retain(|key, _| !deleted.contains(&key.as_str()));
    options.extend(call.except(&["node", "vmid", "delete", "digest"]));
    Ok(Value::Null)
}
