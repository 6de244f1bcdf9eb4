//! What makes an `OceanCluster` spec wrong beyond its schema, found before any call.

use croner::parser::{CronParser, Seconds, Year};

use super::{LocationType, OceanClusterSpec, OceanSettings};
use crate::kinds::Declared;
use crate::model::{Field, Name, Problem};
use crate::week::WeeklyWindow;

impl Declared for OceanClusterSpec {
    fn normalise(&mut self, name: &Name) {
        self.name.get_or_insert_with(|| name.to_string());
        self.settings.normalise(name);
    }

    fn problems(&self) -> Vec<Problem> {
        self.settings.problems()
    }
}

impl Declared for OceanSettings {
    fn normalise(&mut self, _: &Name) {
        // Spot's default is to evict regardless of budgets, so ours has to be sent.
        if let Field::Set(scheduling) = &mut self.scheduled_task
            && let Field::Set(tasks) = &mut scheduling.tasks
        {
            for task in tasks {
                let roll = task.task_parameters.get_or_insert_default().cluster_roll.get_or_insert_default();
                roll.respect_pdb.get_or_insert(true);
            }
        }
    }

    fn problems(&self) -> Vec<Problem> {
        let mut problems = Vec::new();
        let number = |field: &Field<u32>| field.get().copied().map(f64::from);
        let mut ordered = |low: (&str, Option<f64>), high: (&str, Option<f64>)| {
            if let ((name, Some(value)), (limit, Some(most))) = (low, high)
                && value > most
            {
                problems.push(Problem::at(name, format!("{name} {value} is above {limit} {most}")));
            }
        };
        let (min, max) = (("minSize", number(&self.min_size)), ("maxSize", number(&self.max_size)));
        let desired = ("desiredCapacity", number(&self.desired_capacity));
        ordered(min, max);
        ordered(min, desired);
        ordered(desired, max);
        if let Some(filters) = self.filters.get() {
            ordered(("filters.minVcpu", number(&filters.min_vcpu)), ("filters.maxVcpu", number(&filters.max_vcpu)));
            ordered(
                ("filters.minMemoryGib", filters.min_memory_gib.get().copied()),
                ("filters.maxMemoryGib", filters.max_memory_gib.get().copied()),
            );
        }
        if let [first, second, ..] = self.instance_type_fields()[..] {
            problems.push(Problem::at(second, format!("{first} and {second} exclude each other: keep one")));
        }
        for (place, service) in self.backend_services.get().into_iter().flatten().enumerate() {
            if service.location_type == Some(LocationType::Regional) && service.scheme.is_none() {
                let message = "field is required: scheme (the backend service is regional)";
                problems.push(Problem::at(format!("backendServices.{place}"), message));
            }
        }
        if let Some(autoscaler) = self.autoscaler.get()
            && autoscaler.enable_automatic_and_manual_headroom == Field::Set(true)
            && autoscaler.is_auto_config == Field::Set(false)
        {
            let message = "enableAutomaticAndManualHeadroom needs isAutoConfig: true";
            problems.push(Problem::at("autoscaler.enableAutomaticAndManualHeadroom", message));
        }
        if self.update_policy.as_ref().is_some_and(|policy| policy.should_roll && policy.roll_config.is_none()) {
            problems.push(Problem::at("updatePolicy", "field is required: rollConfig (shouldRoll is true)"));
        }
        problems.extend(self.schedule_problems());
        problems
    }
}

impl OceanSettings {
    /// Which of the three ways to choose instance types are in use.
    pub(super) fn instance_type_fields(&self) -> Vec<&'static str> {
        let listed = |list: &Field<Vec<String>>| list.get().is_some_and(|list| !list.is_empty());
        let filtered = self.filters.get().is_some_and(|filters| *filters != Default::default());
        let fields =
            [("whitelist", listed(&self.whitelist)), ("blacklist", listed(&self.blacklist)), ("filters", filtered)];
        fields.into_iter().filter_map(|(name, used)| used.then_some(name)).collect()
    }

    fn schedule_problems(&self) -> Vec<Problem> {
        let Some(scheduling) = self.scheduled_task.get() else { return Vec::new() };
        let mut problems = Vec::new();
        let mut windows = Vec::<WeeklyWindow>::new();
        for (place, text) in
            scheduling.shutdown_hours.get().into_iter().flat_map(|hours| &hours.time_windows).enumerate()
        {
            let path = format!("scheduledTask.shutdownHours.timeWindows.{place}");
            match text.parse::<WeeklyWindow>() {
                Ok(window) => {
                    let overlap = windows.iter().find(|earlier| earlier.overlaps(window));
                    problems.extend(overlap.map(|earlier| Problem::at(path, format!("{window} overlaps {earlier}"))));
                    windows.push(window);
                }
                Err(message) => problems.push(Problem::at(path, message)),
            }
        }
        let unix_cron = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).build();
        for (place, task) in scheduling.tasks.get().into_iter().flatten().enumerate() {
            if let Err(cause) = unix_cron.parse(&task.cron_expression) {
                let message =
                    format!("{:?} is not a Unix cron expression of five fields: {cause}", task.cron_expression);
                problems.push(Problem::at(format!("scheduledTask.tasks.{place}.cronExpression"), message));
            }
        }
        problems
    }
}
