//! The fewest edits that turn one list of rules into another. No I/O.
//!
//! A rule that stays is moved, never removed and added again: it may be the one that lets the
//! operator in. Proxmox inserts only at the top, where a new rule would override all others, so
//! one that belongs further down goes in disabled and is enabled once it is in place.

use super::rule::Rule;

/// Positions are those at the time of the step.
#[derive(Clone, Debug, PartialEq)]
pub enum Edit {
    /// At position 0.
    Insert(Rule),
    /// Puts the rule in front of the one now at `before`, or last.
    Move {
        from: usize,
        before: usize,
    },
    Rewrite {
        at: usize,
        rule: Rule,
    },
    Delete {
        at: usize,
    },
}

impl Edit {
    /// Does to `list` what Proxmox does; `written` gives the item for a rule that is sent.
    pub fn perform<T>(&self, list: &mut Vec<T>, written: impl Fn(&Rule) -> T) {
        match self {
            Self::Insert(rule) => list.insert(0, written(rule)),
            Self::Move { from, before } => {
                let item = list.remove(*from);
                list.insert(before - usize::from(from < before), item);
            }
            Self::Rewrite { at, rule } => list[*at] = written(rule),
            Self::Delete { at } => drop(list.remove(*at)),
        }
    }
}

/// A longest run of pairs that ascends on both sides: for each `wanted`, its partner in `current`.
fn common_run(
    current: usize,
    wanted: usize,
    pairs: impl Fn(usize, usize) -> bool,
) -> Vec<Option<usize>> {
    let mut longest = vec![vec![0_u32; wanted + 1]; current + 1];
    for old in (0..current).rev() {
        for new in (0..wanted).rev() {
            longest[old][new] = match pairs(old, new) {
                true => longest[old + 1][new + 1] + 1,
                false => longest[old + 1][new].max(longest[old][new + 1]),
            };
        }
    }
    let mut run = vec![None; wanted];
    let (mut old, mut new) = (0, 0);
    while old < current && new < wanted {
        if pairs(old, new) {
            run[new] = Some(old);
            (old, new) = (old + 1, new + 1);
        } else if longest[old + 1][new] >= longest[old][new + 1] {
            old += 1;
        } else {
            new += 1;
        }
    }
    run
}

/// For each wanted rule: the current one that becomes it, and whether that one stays where it is.
fn pair_up(current: &[Rule], wanted: &[Rule]) -> (Vec<Option<usize>>, Vec<bool>) {
    let mut source = common_run(current.len(), wanted.len(), |old, new| {
        current[old] == wanted[new]
    });
    let mut taken = vec![false; current.len()];
    source.iter().flatten().for_each(|old| taken[*old] = true);
    let mut take = |mut range: std::ops::Range<usize>, fits: &dyn Fn(&Rule) -> bool| {
        let found = range.find(|old| !taken[*old] && fits(&current[*old]))?;
        taken[found] = true;
        Some(found)
    };
    for alike in [Rule::eq, Rule::acts_like] {
        for (source, rule) in source.iter_mut().zip(wanted) {
            *source = source.or_else(|| take(0..current.len(), &|old| alike(old, rule)));
        }
    }
    let mut fixed = common_run(current.len(), wanted.len(), |old, new| {
        source[new] == Some(old)
    });
    // A rule that goes and one that comes in the same place are one rewrite.
    for new in 0..wanted.len() {
        if source[new].is_none() {
            let start = fixed[..new]
                .iter()
                .flatten()
                .next_back()
                .map_or(0, |old| old + 1);
            let end = fixed[new..]
                .iter()
                .flatten()
                .next()
                .map_or(current.len(), |old| *old);
            source[new] = take(start..end, &|_| true);
            fixed[new] = source[new];
        }
    }
    (source, fixed.iter().map(Option::is_some).collect())
}

pub fn edits(current: &[Rule], wanted: &[Rule]) -> Vec<Edit> {
    let (source, fixed) = pair_up(current, wanted);
    // Each rule on the server, with its wanted position if it has one.
    let place = |old| source.iter().position(|source| *source == Some(old));
    let mut list: Vec<_> = current
        .iter()
        .enumerate()
        .map(|(old, rule)| (place(old), rule.clone()))
        .collect();
    let position = |list: &[(Option<usize>, Rule)], new| {
        list.iter()
            .position(|(place, _)| *place == Some(new))
            .unwrap_or(list.len())
    };
    let mut edits = Vec::new();

    for (new, rule) in wanted
        .iter()
        .enumerate()
        .rev()
        .filter(|(new, _)| !fixed[*new])
    {
        let mut placed = false;
        if source[new].is_none() {
            placed = !fixed[..new].contains(&true);
            let overrides_nothing = placed
                && wanted[..new]
                    .iter()
                    .all(|above| above.action() == rule.action());
            let rule = if overrides_nothing {
                rule.clone()
            } else {
                rule.disabled()
            };
            list.insert(0, (Some(new), rule.clone()));
            edits.push(Edit::Insert(rule));
        }
        let (from, before) = (position(&list, new), position(&list, new + 1));
        if !placed && from + 1 != before {
            let edit = Edit::Move { from, before };
            edit.perform(&mut list, |rule| (None, rule.clone()));
            edits.push(edit);
        }
    }

    // What comes into force does so from the top down, and before anything goes out of force.
    let (mut coming, mut going) = (Vec::new(), Vec::new());
    for (at, (place, held)) in list.iter().enumerate() {
        match place.map(|new| &wanted[new]) {
            None => going.push(Edit::Delete { at }),
            Some(rule) if rule == held => {}
            Some(rule) if rule.is_enabled() => coming.push(Edit::Rewrite {
                at,
                rule: rule.clone(),
            }),
            Some(rule) => going.push(Edit::Rewrite {
                at,
                rule: rule.clone(),
            }),
        }
    }
    edits.extend(coming);
    edits.extend(going.into_iter().rev());
    edits
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    /// A letter is a rule's port; upper case drops, and lower case accepts.
    fn rule(letter: char, enabled: bool, comment: &str) -> Rule {
        let action = if letter.is_uppercase() {
            "DROP"
        } else {
            "ACCEPT"
        };
        let block = json!({"type": "in", "action": action, "dport": letter, "enabled": enabled, "comment": comment});
        Rule::from_block(&block.into())
    }

    fn rules(letters: &str) -> Vec<Rule> {
        letters
            .chars()
            .map(|letter| rule(letter, true, ""))
            .collect()
    }

    fn any_rules() -> impl Strategy<Value = Vec<Rule>> {
        let any_rule =
            ("[a-dX-Z]", prop::bool::weighted(0.8), "c?").prop_map(|(letter, enabled, comment)| {
                rule(letter.chars().next().unwrap(), enabled, &comment)
            });
        prop::collection::vec(any_rule, 0..9)
    }

    #[test]
    fn common_changes_take_the_fewest_writes() {
        for (current, wanted, writes) in [
            ("abcZ", "abcZ", 0),
            ("", "abc", 3),
            ("", "abZ", 4),
            ("abc", "xabc", 1),
            ("abZ", "abxZ", 3),
            ("abc", "axc", 1),
            ("abc", "ac", 1),
            ("abcde", "bcdea", 1),
            ("abcde", "eabcd", 1),
            ("abc", "cba", 2),
            ("aab", "aba", 1),
            ("abc", "", 3),
        ] {
            let edits = edits(&rules(current), &rules(wanted));
            assert_eq!(edits.len(), writes, "{current} to {wanted}: {edits:?}");
        }
    }

    proptest! {
        #[test]
        fn the_wanted_list_is_reached_and_a_rule_that_stays_is_always_in_force(current in any_rules(), wanted in any_rules()) {
            let in_force = |list: &[Rule], rule: &Rule| list.iter().filter(|held| held.is_enabled() && held.acts_like(rule)).count();
            let mut list = current.clone();
            for edit in edits(&current, &wanted) {
                edit.perform(&mut list, Rule::clone);
                for rule in &wanted {
                    prop_assert!(in_force(&list, rule) >= in_force(&current, rule).min(in_force(&wanted, rule)).min(1), "{edit:?}");
                }
            }
            prop_assert_eq!(list, wanted);
        }

        #[test]
        fn a_new_rule_is_never_in_force_above_one_that_should_override_it(
            wanted in Just(rules("abcdWXYZ")).prop_shuffle(),
            present in prop::array::uniform8(any::<bool>()),
        ) {
            let mut list: Vec<_> = wanted.iter().zip(present).filter(|(_, present)| *present).map(|(rule, _)| rule.clone()).collect();
            let current = list.clone();
            for edit in edits(&current, &wanted) {
                edit.perform(&mut list, Rule::clone);
                for (at, rule) in list.iter().enumerate().filter(|(_, rule)| rule.is_enabled() && !current.contains(rule)) {
                    let mut overriding = wanted.iter().take_while(|above| *above != rule).filter(|above| above.action() != rule.action());
                    prop_assert!(overriding.all(|above| list[..at].contains(above)), "{edit:?}");
                }
            }
        }

        #[test]
        fn a_reordering_moves_only_the_rules_that_are_out_of_order(order in Just((0..8).collect::<Vec<usize>>()).prop_shuffle()) {
            let current = rules("abcdWXYZ");
            let wanted: Vec<_> = order.iter().map(|old| current[*old].clone()).collect();
            let subsets = (0_u32..256).filter(|subset| order.iter().filter(|old| subset & (1 << **old) != 0).is_sorted());
            let in_order = subsets.map(u32::count_ones).max().unwrap() as usize;
            prop_assert_eq!(edits(&current, &wanted).len(), 8 - in_order);
        }
    }
}
