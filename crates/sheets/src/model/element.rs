//! An XML element of a workbook, in the normal form that is compared.

use std::{
    hash::{BuildHasher, RandomState},
    sync::{Arc, LazyLock},
};

/// Equal hashes count as equal content. The key is random, so that a script cannot hide a change in a collision.
static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);

/// Names and values.
pub type Attributes = Vec<(String, String)>;

#[derive(Default)]
pub struct Element {
    /// Without its namespace prefix.
    pub name: String,
    /// Sorted by name.
    pub attributes: Attributes,
    pub text: String,
    pub children: Vec<Arc<Element>>,
    /// A hash of all the above.
    pub hash: u64,
}

impl Element {
    pub fn new(
        name: impl Into<String>,
        mut attributes: Attributes,
        text: String,
        children: Vec<Arc<Self>>,
    ) -> Arc<Self> {
        attributes.sort_unstable();
        let name = name.into();
        let hash =
            HASHER.hash_one((&name, &attributes, &text, Vec::from_iter(children.iter().map(|child| child.hash))));
        Arc::new(Self { name, attributes, text, children, hash })
    }

    /// An element that has only attributes.
    pub fn leaf(name: impl Into<String>, attributes: Attributes) -> Arc<Self> {
        Self::new(name, attributes, String::new(), Vec::new())
    }

    /// The value of an attribute, or the empty string.
    pub fn get(&self, name: &str) -> &str {
        self.attributes.iter().find(|attribute| attribute.0 == name).map_or("", |attribute| &attribute.1)
    }

    pub fn child(&self, name: &str) -> Option<&Arc<Self>> {
        self.children.iter().find(|child| child.name == name)
    }

    /// The children of the child with this name, such as each `font` in `fonts`.
    pub fn list(&self, name: &str) -> &[Arc<Self>] {
        self.child(name).map_or(&[], |list| &list.children)
    }

    /// This element and all that are inside it, in document order.
    pub fn descendants(&self) -> impl Iterator<Item = &Self> {
        let mut pending = vec![self];
        std::iter::from_fn(move || {
            let next = pending.pop()?;
            pending.extend(next.children.iter().rev().map(Arc::as_ref));
            Some(next)
        })
    }

    /// The first descendant with this name.
    pub fn find(&self, name: &str) -> Option<&Self> {
        self.descendants().find(|element| element.name == name)
    }

    /// A copy without the attributes and children that have these names.
    pub fn without(&self, names: &[&str]) -> Arc<Self> {
        let attributes = self.attributes.iter().filter(|attribute| !names.contains(&attribute.0.as_str()));
        let children = self.children.iter().filter(|child| !names.contains(&child.name.as_str()));
        Self::new(&self.name, attributes.cloned().collect(), self.text.clone(), children.cloned().collect())
    }

    pub fn is_empty(&self) -> bool {
        self.attributes.is_empty() && self.text.is_empty() && self.children.is_empty()
    }

    /// Whether the text of an element with this name is a formula.
    pub fn holds_formula(name: &str) -> bool {
        matches!(name, "f" | "formula" | "formula1" | "formula2" | "definedName")
    }

    /// The text that a person sees in a comment, a shape or a chart.
    pub fn visible_text(&self) -> String {
        let texts = self.descendants().filter(|element| matches!(element.name.as_str(), "t" | "text"));
        texts.map(|element| element.text.as_str()).collect()
    }
}
