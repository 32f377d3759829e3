//! Which exchanges are not compared.

use crate::{
    known::glob,
    recording::{Answer, Exchange},
};

/// The routes that only types which the provider lacks would call. None that the provider calls belongs here.
const TO_COME: [&str; 9] = [
    "* /cluster/backup-info/*",
    "* /cluster/backup/*/included_volumes",
    "* /cluster/config/*",
    "* /cluster/ha/status/*",
    "* /cluster/jobs/*",
    "* /cluster/sdn/ipams*",
    "* /nodes/*/firewall/refs",
    "* /nodes/*/prunebackups",
    "* /nodes/*/vzdump/defaults",
];

/// Every exchange is sent, so one on these routes is compared as soon as the sandbox serves it. Any other route that
/// the sandbox lacks is a difference.
pub fn is_left_out(exchange: &Exchange, answer: &Answer) -> bool {
    let call = format!("{} {}", exchange.method, exchange.path);
    answer.status == 501 && TO_COME.iter().any(|route| glob(route, &call))
}
