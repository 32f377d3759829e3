//! Chooses a node for each new member of a group. Pure.

use std::cmp::Reverse;
use std::collections::BTreeMap;

/// What is not yet spoken for.
#[derive(Clone, Default)]
pub struct Room {
    /// In MiB, or why the node takes no guest.
    pub memory: BTreeMap<String, Result<i64, String>>,
    /// For each node, its key in `disk`. The nodes of a shared storage have one key.
    pub storage_of: BTreeMap<String, String>,
    /// In GiB.
    pub disk: BTreeMap<String, i64>,
}

#[derive(Clone, Debug)]
pub struct Member {
    pub name: String,
    pub memory: i64,
    pub disk: i64,
}

impl Room {
    pub fn book(&mut self, node: &str, member: &Member) {
        if let Some(Ok(memory)) = self.memory.get_mut(node) {
            *memory -= member.memory;
        }
        if let Some(disk) = self
            .storage_of
            .get(node)
            .and_then(|it| self.disk.get_mut(it))
        {
            *disk -= member.disk;
        }
    }

    /// The memory that the node has left, or why it cannot take the member.
    fn judge(&self, node: &str, member: &Member) -> Result<i64, String> {
        let memory = self
            .memory
            .get(node)
            .cloned()
            .unwrap_or(Err("it is not in the cluster".into()))?;
        match self.storage_of.get(node).and_then(|it| self.disk.get(it)) {
            _ if memory < member.memory => Err(format!(
                "{} MiB of its memory are not spoken for",
                memory.max(0)
            )),
            Some(disk) if *disk < member.disk => {
                Err(format!("its storage has {} GiB free", disk.max(&0)))
            }
            _ => Ok(memory),
        }
    }

    /// Adds each of `new` to `placed`, which has each member's node. The error says why each node is unfit.
    pub fn place(
        &mut self,
        mut new: Vec<Member>,
        placed: &mut BTreeMap<String, String>,
        keeps_apart: bool,
    ) -> Result<(), (String, String)> {
        new.sort_by_key(|it| (Reverse((it.memory, it.disk)), it.name.clone()));
        for member in new {
            let (mut fit, mut unfit) = (Vec::new(), Vec::new());
            for node in self.memory.keys() {
                let neighbours =
                    Vec::from_iter(placed.iter().filter(|it| it.1 == node).map(|it| it.0));
                match (self.judge(node, &member), neighbours.first()) {
                    (Err(cause), _) => unfit.push(format!("{node}: {cause}")),
                    (_, Some(other)) if keeps_apart => unfit.push(format!(
                        "{node}: it has {other}, and `spread` is \"required\""
                    )),
                    (Ok(memory), _) => fit.push((neighbours.len(), Reverse(memory), node.clone())),
                }
            }
            let Some((.., node)) = fit.into_iter().min() else {
                let detail = format!(
                    "It needs {} MiB of memory and {} GiB of storage.\n\n  {}",
                    member.memory,
                    member.disk,
                    unfit.join("\n  ")
                );
                return Err((member.name, detail));
            };
            self.book(&node, &member);
            placed.insert(member.name, node);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn no_node_is_overbooked_and_members_that_fit_anywhere_are_spread_evenly(nodes in vec(0..40_i64, 1..5), sizes in vec(1..9_i64, 0..9)) {
            let memory = nodes.iter().enumerate().map(|(index, it)| (format!("n{index}"), Ok(*it)));
            let mut room = Room { memory: memory.collect(), ..Room::default() };
            let members = sizes.iter().enumerate().map(|(index, it)| Member { name: format!("m{index}"), memory: *it, disk: 0 });
            let mut placed = BTreeMap::new();
            let outcome = room.place(members.collect(), &mut placed, false);
            prop_assert!(room.memory.values().all(|it| it.clone().unwrap() >= 0));
            if nodes.iter().all(|it| *it >= sizes.iter().sum()) {
                let counts = Vec::from_iter(room.memory.keys().map(|node| placed.values().filter(|it| *it == node).count()));
                prop_assert!(outcome.is_ok() && counts.iter().max().unwrap() - counts.iter().min().unwrap() <= 1);
            }
        }
    }
}
