//! A small XML tree that can be edited and written back.

use quick_xml::{Reader, events::Event};

#[derive(Clone, Default)]
pub struct Node {
    /// With its prefix.
    pub tag: String,
    /// Values and text stay escaped.
    pub attributes: Vec<(String, String)>,
    pub text: String,
    pub children: Vec<Node>,
}

pub fn local(name: &str) -> &str {
    name.rsplit(':').next().unwrap()
}

impl Node {
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let mut reader = Reader::from_str(str::from_utf8(bytes).ok()?);
        reader.config_mut().expand_empty_elements = true;
        let mut open = vec![Self::default()];
        loop {
            match reader.read_event().ok()? {
                Event::Start(start) => {
                    let attributes = start.attributes().flatten();
                    let attributes =
                        attributes.map(|each| (each.key.as_ref().to_owned(), each.value.replace('"', "&quot;")));
                    open.push(Self {
                        tag: start.name().as_ref().to_owned(),
                        attributes: attributes.collect(),
                        ..Self::default()
                    });
                }
                Event::End(_) => {
                    let node = open.pop()?;
                    open.last_mut()?.children.push(node);
                }
                Event::Text(text) => open.last_mut()?.text += text.as_ref(),
                Event::CData(text) => open.last_mut()?.text += &quick_xml::escape::escape(text.as_ref()),
                Event::GeneralRef(entity) => open.last_mut()?.text += &format!("&{};", entity.as_ref()),
                Event::Eof => return open.pop()?.children.pop(),
                _ => {}
            }
        }
    }

    pub fn write(&self, xml: &mut String) {
        *xml += &format!("<{}", self.tag);
        self.attributes.iter().for_each(|(name, value)| *xml += &format!(" {name}=\"{value}\""));
        *xml += &format!(">{}", self.text);
        self.children.iter().for_each(|child| child.write(xml));
        *xml += &format!("</{}>", self.tag);
    }

    pub fn name(&self) -> &str {
        local(&self.tag)
    }

    pub fn get(&self, name: &str) -> &str {
        self.attributes.iter().find(|attribute| local(&attribute.0) == name).map_or("", |attribute| &attribute.1)
    }

    pub fn descendants(&self) -> Vec<&Self> {
        [self].into_iter().chain(self.children.iter().flat_map(Self::descendants)).collect()
    }
}
