//! Finds what a script changed in some XML, and makes the same change in the original's.

use std::{collections::HashSet, hash::Hash};

use super::xml::Node;

/// Makes in one element the changes that lead from a base to an edited element.
pub struct ThreeWay<'a> {
    /// The root of the edited document, and that of the target's without its children.
    pub roots: [&'a Node; 2],
    /// Whether something that only the base has was removed on purpose. It is given the name of an element, or
    /// `element@attribute`.
    pub is_removal: &'a dyn Fn(&str) -> bool,
}

impl ThreeWay<'_> {
    /// `parent` is the name of the elements' parent.
    pub fn merge(&self, parent: &str, target: &mut Node, [base, edited]: [&Node; 2]) {
        if base == edited {
            return;
        }
        let name = edited.local_name();
        let [before, after] = [base, edited].map(|node| node.shallow().normal_form(parent));
        let own = |attribute: &&str| !attribute.contains(':');
        for attribute in base.attribute_names().chain(edited.attribute_names()).filter(own) {
            let value = edited.attribute(attribute);
            let is_edit = value.is_some() || (self.is_removal)(&format!("{name}@{attribute}"));
            if is_edit && before.get(attribute) != after.get(attribute) {
                target.assign(attribute, value);
            }
        }
        if edited.children.is_empty() && base.normal_form(parent).text != edited.normal_form(parent).text {
            target.set_text(&edited.text());
        }
        self.merge_children(name, target, [base, edited]);
    }

    fn merge_children(&self, name: &str, target: &mut Node, [base, edited]: [&Node; 2]) {
        let [before, after] =
            [base, edited].map(|node| Vec::from_iter(node.children.iter().map(|child| child.normal_form(name))));
        // Pair the children that are equal, and then the others by name, in order.
        let mut origins = vec![None; after.len()];
        let mut is_free = vec![true; before.len()];
        for must_be_equal in [true, false] {
            for (index, child) in edited.children.iter().enumerate() {
                let fits = |old: &usize| {
                    is_free[*old]
                        && base.children[*old].is(child.local_name())
                        && (!must_be_equal || before[*old].hash == after[index].hash)
                };
                if let Some(old) = origins[index].is_none().then(|| (0..before.len()).find(fits)).flatten() {
                    (origins[index], is_free[old]) = (Some(old), false);
                }
            }
        }
        // The target's third `ser` stands for the base's third `ser`.
        let nth = |node: &Node, name: &str, rank: usize| {
            node.children.iter().enumerate().filter(|(_, child)| child.is(name)).map(|(index, _)| index).nth(rank)
        };
        let rank = |node: &Node, index: usize| {
            node.children[..index].iter().filter(|other| other.is(node.children[index].local_name())).count()
        };
        let counterparts: Vec<_> =
            (0..before.len()).map(|old| nth(target, base.children[old].local_name(), rank(base, old))).collect();
        let (mut insertions, mut next) = (Vec::new(), 0);
        for (index, child) in edited.children.iter().enumerate() {
            let is_same =
                origins[index].map_or(after[index].name.is_empty(), |old| before[old].hash == after[index].hash);
            // The target may have what the library dropped from the base.
            let unclaimed = || {
                nth(target, child.local_name(), rank(edited, index)).filter(|own| !counterparts.contains(&Some(*own)))
            };
            match origins[index].map_or_else(unclaimed, |old| counterparts[old]) {
                Some(own) => {
                    next = own + 1;
                    let base = origins[index]
                        .map_or_else(|| child.create(child.local_name()), |old| base.children[old].clone());
                    if !is_same {
                        self.merge(name, &mut target.children[own], [&base, child]);
                    }
                }
                None if is_same => {}
                None => insertions.push((next, child.imported(self.roots[0], self.roots[1]))),
            }
        }
        let is_removed =
            |old: &usize| is_free[*old] && !before[*old].name.is_empty() && (self.is_removal)(&before[*old].name);
        let removed: HashSet<_> = (0..before.len()).filter(is_removed).filter_map(|old| counterparts[old]).collect();
        let kept =
            std::mem::take(&mut target.children).into_iter().enumerate().filter(|(index, _)| !removed.contains(index));
        // At the same index, an insertion comes first.
        insertions.extend(kept);
        insertions.sort_by_key(|(index, _)| *index);
        target.children = insertions.into_iter().map(|(_, child)| child).collect();
    }
}

/// How an entry of a list, such as a merged range, is recognised.
pub struct Keys<K> {
    /// As its own file has it.
    pub written: K,
    /// With its references moved to where they belong in the merged file. `None` if its cells are gone.
    pub moved: Option<K>,
}

/// What a script did to a list. A changed entry counts as removed and added.
pub struct ListChanges<K> {
    /// By the key that the entry has once it is moved.
    pub removed: HashSet<K>,
    /// Indexes into the edited list.
    pub added: Vec<usize>,
}

impl<K: Clone + Eq + Hash> ListChanges<K> {
    /// An entry is unchanged if the script left it where it was, or moved it as Excel would.
    pub fn between(old: &[Keys<K>], new: &[Keys<K>], may_remove: bool) -> Self {
        let unmatched = |these: &[Keys<K>], others: &[Keys<K>]| {
            let written: HashSet<_> = others.iter().map(|keys| &keys.written).collect();
            let moved: HashSet<_> = others.iter().flat_map(|keys| &keys.moved).collect();
            let is_unmatched = |keys: &Keys<K>| {
                !written.contains(&keys.written) && keys.moved.as_ref().is_some_and(|key| !moved.contains(key))
            };
            Vec::from_iter((0..these.len()).filter(|&index| is_unmatched(&these[index])))
        };
        let removed = unmatched(old, new).into_iter().filter_map(|index| old[index].moved.clone());
        Self { removed: removed.filter(|_| may_remove).collect(), added: unmatched(new, old) }
    }

    pub fn is_empty(&self) -> bool {
        self.removed.is_empty() && self.added.is_empty()
    }
}
