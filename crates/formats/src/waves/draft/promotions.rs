//! Settles what a drafted wave promotes, and plans the same in the matrix.

use serde_json::{Value, json};

use super::Drafts;
use super::spec::{Promotion, Spec, or};
use crate::diagnostics::Diagnostics;
use crate::waves::matrix::{MATRIX, saved_like};
use crate::waves::{dashed, starter};

fn lower(value: &Value) -> String {
    value.as_str().unwrap_or_default().trim().to_lowercase()
}

fn wave_of(promotion: &Value) -> Option<u32> {
    promotion["wave"].to_string().trim_matches(['"', ' ']).parse().ok()
}

fn promotions(component: &Value) -> impl Iterator<Item = &Value> {
    component["promotions"].as_array().into_iter().flatten()
}

impl Drafts<'_> {
    pub(super) fn promote(&mut self, spec: &mut Spec) -> Result<(), Diagnostics> {
        let (config, number) = (&self.lane.config, spec.number());
        let before = self.matrix()?;
        let mut components = before["components"].as_object().cloned().unwrap_or_default();
        let is_this_wave = |promotion: &Value| wave_of(promotion) == Some(number);

        let mut wanted = std::mem::take(&mut spec.component_promotions);
        wanted.extend(spec.agents.iter().flat_map(|it| &it.components).map(|id| Promotion::parse(id)));
        // What the matrix already plans for this wave stays, unless the wave is replaced by one that names its own.
        if !self.replaces || wanted.is_empty() {
            let planned = components.iter().filter(|(_, component)| promotions(component).any(is_this_wave));
            wanted.extend(planned.map(|(id, _)| Promotion::parse(id)));
        }
        if wanted.is_empty()
            && ["ComponentPromotions", "AgentComponents"].iter().any(|it| config.requires(it, number))
        {
            let mut id = format!("{:.48}", dashed(&spec.title, "")).trim_end_matches('-').to_owned();
            or(&mut id, &format!("wave-{number}"));
            wanted.push(Promotion::parse(&id));
        }

        let levels: Vec<_> = before["levels"].as_array().into_iter().flatten().map(lower).collect();
        let rank = |level: &str| levels.iter().position(|known| known == level);
        let usual = rank(spec.template().level).unwrap_or(1.min(levels.len().saturating_sub(1)));
        let chosen = &mut spec.component_promotions;
        for Promotion { component_id, target_level } in wanted {
            let (id, mut level) = (component_id.trim().to_lowercase(), target_level.to_lowercase());
            if chosen.iter().any(|it| it.component_id == id) {
                continue;
            }
            let key = components.keys().find(|key| key.trim().to_lowercase() == id).unwrap_or(&id).clone();
            let component = components.entry(key).or_insert(json!({"currentLevel": levels.first()}));
            let mut planned: Vec<_> = promotions(component).cloned().collect();
            let earlier = planned.iter().filter(|it| wave_of(it) < Some(number)).map(|it| &it["target"]);
            let reached = earlier.chain([&component["currentLevel"]]).filter_map(|level| rank(&lower(level)));
            let own = planned.iter().find(|it| is_this_wave(it)).map(|it| lower(&it["target"]));
            or(&mut level, own.as_deref().unwrap_or_default());
            or(&mut level, levels.get(reached.fold(usual, usize::max)).map_or("", String::as_str));
            if own.is_none() || self.replaces && own.as_ref() != Some(&level) {
                planned.retain(|it| !is_this_wave(it));
                planned.push(json!({"wave": number, "target": level}));
                planned.sort_by_key(wave_of);
                component["promotions"] = json!(planned);
            }
            chosen.push(Promotion { component_id: id, target_level: level });
        }
        for (id, component) in &mut components {
            if let Some(Value::Array(planned)) = component.get_mut("promotions")
                && !chosen.iter().any(|it| it.component_id == id.trim().to_lowercase())
            {
                planned.retain(|it| !is_this_wave(it));
            }
        }
        for worker in &mut spec.agents {
            worker.components.iter_mut().for_each(|id| *id = id.trim().to_lowercase());
            if worker.components.is_empty() {
                worker.components = chosen.iter().map(|it| it.component_id.clone()).collect();
            }
        }

        if before["components"].as_object().cloned().unwrap_or_default() != components {
            let (file, mut matrix) = (&config.matrix[1], before);
            matrix["components"] = json!(components);
            let saved = std::fs::read_to_string(self.lane.root.join(file)).unwrap_or_default();
            self.files.insert(file.clone(), saved_like(&saved, &format!("{matrix:#}\n")));
        }
        Ok(())
    }

    /// Where there is none, one with the standard levels.
    fn matrix(&self) -> Result<Value, Diagnostics> {
        let mut reader = self.reader();
        let source = reader.read_if_present(&self.lane.config.matrix[1]);
        source.iter().for_each(|source| drop(reader.json(source, MATRIX)));
        if !reader.errors.is_empty() {
            return Err(reader.errors);
        }
        let standard = || {
            let (_, text) = starter::files(&Default::default())
                .into_iter()
                .find(|(name, _)| name.ends_with("matrix.json"))?;
            Some(json!({"version": 1, "levels": serde_json::from_str::<Value>(&text).ok()?["levels"]}))
        };
        Ok(source.map_or_else(standard, |source| serde_json::from_str(&source.text).ok()).unwrap_or_default())
    }
}
