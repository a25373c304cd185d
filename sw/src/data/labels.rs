//! Labels as a file gives them, and their mapping to a network's outputs.

use super::{Fault, MAX_CLASSES, quote, refuse};
use std::collections::{HashMap, HashSet};
use unicode_normalization::UnicodeNormalization;

/// One number or name for each sample.
#[derive(Clone, Debug, Default)]
pub struct Labels {
    /// An index into `distinct` for each sample.
    samples: Vec<u32>,
    distinct: Vec<Label>,
    indices: HashMap<String, u32>,
    /// Why they cannot be classes, if they are a regression's targets.
    quantities: Option<String>,
}

#[derive(Clone, Debug)]
struct Label {
    text: String,
    /// Where it first appears.
    place: String,
}

/// One spelling for labels that mean the same, such as `3` and `3.0`, or the two encodings of an accent.
fn canonical(text: &str) -> String {
    let text = text.trim_matches(|c: char| c.is_whitespace() || c.is_control());
    match text.replace(',', ".").parse::<f64>() {
        Ok(number) if number.fract() == 0.0 && number.abs() < 1e15 => (number as i64).to_string(),
        _ => text.nfc().collect(),
    }
}

/// What names such as `Cat` and `cat.` have in common. Single letters may differ by case alone.
fn folded(text: &str) -> String {
    match text.chars().nth(1) {
        Some(_) => text.trim_end_matches('.').nfkc().collect::<String>().to_lowercase(),
        None => text.into(),
    }
}

impl Labels {
    /// Targets for `count` samples, which are not classes. Any use of them as classes is refused with `reason`.
    pub(super) fn quantities(count: usize, reason: String) -> Self {
        Self { samples: vec![0; count], quantities: Some(reason), ..Self::default() }
    }

    /// Whether they are a regression's targets rather than classes.
    pub fn are_quantities(&self) -> bool {
        self.quantities.is_some()
    }

    fn check_classes(&self) -> Result<(), Fault> {
        self.quantities.clone().map_or(Ok(()), |reason| Err(Fault(reason)))
    }

    /// Whether every label is one of `classes`.
    pub fn are_among(&self, classes: &[String]) -> bool {
        self.resolve(classes).is_ok()
    }

    pub(super) fn len(&self) -> usize {
        self.samples.len()
    }

    /// A number for each sample, the same for the same label.
    pub(super) fn into_numbers(self) -> Vec<u32> {
        self.samples
    }

    pub(super) fn push(&mut self, text: &str, place: impl FnOnce() -> String) -> Result<(), Fault> {
        let text = canonical(text);
        if let Some(&index) = self.indices.get(&text) {
            self.samples.push(index);
            return Ok(());
        }
        let place = place();
        if text.is_empty() || text.eq_ignore_ascii_case("nan") {
            refuse!("{place}: the label is {}", if text.is_empty() { "empty" } else { "NaN" });
        }
        if text.contains(char::REPLACEMENT_CHARACTER) {
            refuse!("{place}: the label {} is not UTF-8; save the file as UTF-8", quote(&text));
        }
        if self.distinct.len() == MAX_CLASSES {
            refuse!("{place}: there are more than {MAX_CLASSES} different labels");
        }
        self.samples.push(self.distinct.len() as u32);
        self.indices.insert(text.clone(), self.distinct.len() as u32);
        self.distinct.push(Label { text, place });
        Ok(())
    }

    /// Names each of `outputs` outputs. Numbers name their own output, and names take theirs in sorted order.
    pub(super) fn classes(&self, outputs: usize) -> Result<Vec<String>, Fault> {
        self.check_classes()?;
        let is_number = |index: &u32| self.distinct[*index as usize].text.parse::<f64>().is_ok();
        let numbers: Vec<bool> = (0..self.distinct.len() as u32).map(|index| is_number(&index)).collect();
        // A few words among numbers are mistakes, which `resolve` names.
        if 10 * self.samples.iter().filter(|&&index| numbers[index as usize]).count() > 9 * self.len() {
            return Ok(name_outputs(Vec::new(), outputs));
        }
        let mut names: Vec<String> = self.distinct.iter().map(|label| label.text.clone()).collect();
        names.sort();
        self.check_spellings()?;
        if names.len() > outputs {
            let mut counts = vec![0_usize; names.len()];
            self.samples.iter().for_each(|&index| counts[index as usize] += 1);
            let rarest =
                (0..counts.len()).rev().min_by_key(|&index| (numbers[index], counts[index])).unwrap_or_default();
            let Label { text, place } = &self.distinct[rarest];
            refuse!(
                "{place}: the network has no output for the label {}: it has {outputs} outputs, and the data has {} \
                 labels ({})",
                quote(text),
                names.len(),
                list(&names)
            );
        }
        Ok(name_outputs(names, outputs))
    }

    /// Refuses to guess the outputs of a model that was trained elsewhere. `folders` are the labels as the names of
    /// folders, if they are that: Keras and PyTorch number those in their order as text.
    pub(super) fn check_order(&self, classes: &[String], folders: &[String]) -> Result<(), Fault> {
        const HELP: &str = "list the label of each output in `data.classes`";
        let numbered = classes == name_outputs(Vec::new(), classes.len());
        if !numbered && self.distinct.len() < classes.len() {
            let (names, outputs) = (self.distinct.len(), classes.len());
            refuse!("there are {names} names for {outputs} outputs, so their outputs are not known; {HELP}");
        }
        let mut sorted = folders.to_vec();
        if numbered {
            // Some of the folders may be missing here.
            let width = folders.iter().filter(|name| name.starts_with('0')).map(String::len).max().unwrap_or(1);
            let present: HashSet<String> = folders.iter().map(|name| canonical(name)).collect();
            let missing = classes.iter().filter(|class| !present.contains(*class));
            sorted.extend(missing.map(|class| format!("{class:0>width$}")));
        }
        sorted.sort();
        let differs = |(name, class): (&String, &String)| folders.contains(name) && canonical(name) != *class;
        if self.are_among(classes) && sorted.iter().zip(classes).any(differs) {
            refuse!(
                "the order of the folders is ambiguous: Keras and PyTorch sort them as text ({}), and the model may \
                 also have {}; {HELP}",
                list(&sorted),
                list(classes)
            );
        }
        Ok(())
    }

    /// Refuses names such as `Cat` and `cat.`.
    fn check_spellings(&self) -> Result<(), Fault> {
        let mut spellings = HashMap::new();
        for Label { text, place } in self.distinct.iter().filter(|label| label.text.chars().nth(1).is_some()) {
            if let Some(other) = spellings.insert(folded(text), text) {
                let (text, other) = (quote(text), quote(other));
                refuse!(
                    "{place}: the label {text} looks like {other}; spell them alike, or list both in `data.classes`"
                );
            }
        }
        Ok(())
    }

    /// The output of each sample: the class of that name, or the only one spelled like it, or that of that number.
    pub(super) fn resolve(&self, classes: &[String]) -> Result<Vec<u32>, Fault> {
        self.check_classes()?;
        let named: HashMap<String, usize> = classes.iter().map(|class| canonical(class)).zip(0..).collect();
        let is_another_number =
            |(name, &output): (&String, &usize)| name.parse::<f64>().is_ok_and(|n| n != output as f64);
        let renumbered = named.iter().any(is_another_number);
        let mut alike = HashMap::new();
        for (name, &output) in &named {
            alike.entry(folded(name)).and_modify(|only| *only = None).or_insert(Some(output));
        }
        let mut outputs = Vec::new();
        for Label { text, place } in &self.distinct {
            let numbered = || text.parse().ok().filter(|&output: &usize| !renumbered && output < classes.len());
            let Some(output) = named.get(text).copied().or_else(|| *alike.get(&folded(text))?).or_else(numbered) else {
                refuse!(
                    "{place}: the network has no output for the label {}; its {} outputs are {}. Correct the label, \
                     add an output, or list the labels in `data.classes`",
                    quote(text),
                    classes.len(),
                    list(classes)
                );
            };
            outputs.push(output as u32);
        }
        Ok(self.samples.iter().map(|&index| outputs[index as usize]).collect())
    }
}

/// Names the outputs after the last of `names` by their numbers.
pub(crate) fn name_outputs(mut names: Vec<String>, outputs: usize) -> Vec<String> {
    let spare = if names.is_empty() { "" } else { "unused " };
    names.extend((names.len()..outputs).map(|output| format!("{spare}{output}")));
    names
}

fn list(names: &[String]) -> String {
    let quoted: Vec<String> = names.iter().take(12).map(|name| quote(name)).collect();
    quoted.join(", ") + if names.len() > quoted.len() { ", ..." } else { "" }
}
