//! Makes a DataFusion aggregate of a [`Fold`]: grouped, ungrouped, filtered, distinct and over a sliding frame.

use std::any::Any;
use std::collections::VecDeque;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray};
use arrow::compute::filter;
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::ScalarValue;
use datafusion::error::Result as DataFusionResult;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature, Volatility,
};
use itertools::Itertools;

use super::collect::Collect;
use super::{Aggregation, apply, distinct};
use crate::Result;
use crate::library::Call;

/// The running state of an aggregate, for many groups at once.
///
/// `groups` gives the group of each row. Rows and states arrive in order. Taking a state or a
/// result removes its groups, and renumbers the rest.
pub(super) trait Fold: Send + Sync {
    fn resize(&mut self, groups: usize);
    fn update(&mut self, arguments: &[ArrayRef], groups: &[usize]) -> Result<()>;
    fn merge(&mut self, states: &[ArrayRef], groups: &[usize]) -> Result<()>;
    fn take_states(&mut self, groups: EmitTo) -> Result<Vec<ArrayRef>>;
    fn take_results(&mut self, groups: EmitTo) -> Result<ArrayRef>;
    fn bytes(&self) -> usize;
}

pub(super) type NewFold = Arc<dyn Fn() -> Box<dyn Fold> + Send + Sync>;

/// What DataFusion needs to know about a fold.
pub(super) struct Definition {
    pub(super) result: DataType,
    /// The name and type of each column of the state.
    pub(super) state: Vec<(&'static str, DataType)>,
    pub(super) depends_on_row_order: bool,
    pub(super) new: NewFold,
}

impl Definition {
    pub(super) fn apply(mut self, mut call: Call) -> Result<Aggregation> {
        if call.distinct && call.arguments.len() > 1 {
            distinct::pack_arguments(&mut call, false)?;
            self.new = distinct::unpacking(self.new);
            call.name.push_str("<packed>");
        }
        let (name, argument, result) = (call.name.clone(), call.type_of(0), self.result.clone());
        let signature = Signature::variadic_any(Volatility::Immutable);
        let function =
            AggregateUDF::new_from_impl(Aggregator { name, argument, definition: self, signature });
        apply(call, Arc::new(function), result)
    }
}

/// Whether an aggregate's result can change when the same rows come in another order, as that of
/// `first`, `collect_list` or `max_by` can. Rounding in sums of floats does not count.
pub fn depends_on_row_order(aggregate: &AggregateUDF) -> bool {
    let function: &dyn Any = aggregate.inner().as_ref();
    function.downcast_ref::<Aggregator>().is_some_and(|ours| ours.definition.depends_on_row_order)
}

struct Aggregator {
    name: String,
    /// The type of the first argument.
    argument: DataType,
    definition: Definition,
    signature: Signature,
}

impl Aggregator {
    fn new_fold(&self, distinct: bool) -> NewFold {
        let (plain, argument) = (self.definition.new.clone(), self.argument.clone());
        if distinct {
            Arc::new(move || Box::new(Collect::then_fold(argument.clone(), plain.clone())))
        } else {
            plain
        }
    }

    fn identity(&self) -> (&str, &DataType) {
        (&self.name, &self.definition.result)
    }
}

impl AggregateUDFImpl for Aggregator {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> DataFusionResult<DataType> {
        Ok(self.definition.result.clone())
    }

    fn state_fields(&self, arguments: StateFieldsArgs) -> DataFusionResult<Vec<FieldRef>> {
        let state = if arguments.is_distinct {
            Collect::state(&self.argument)
        } else {
            self.definition.state.clone()
        };
        let field =
            |(part, data_type)| Arc::new(Field::new(format!("{}[{part}]", arguments.name), data_type, true));
        Ok(state.into_iter().map(field).collect())
    }

    fn accumulator(&self, arguments: AccumulatorArgs) -> DataFusionResult<Box<dyn Accumulator>> {
        Ok(Box::new(OneGroup::new(&self.new_fold(arguments.is_distinct))))
    }

    fn create_sliding_accumulator(&self, _: AccumulatorArgs) -> DataFusionResult<Box<dyn Accumulator>> {
        Ok(Box::new(Frame { new: self.new_fold(false), batches: VecDeque::new() }))
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(
        &self,
        arguments: AccumulatorArgs,
    ) -> DataFusionResult<Box<dyn GroupsAccumulator>> {
        let new = self.new_fold(arguments.is_distinct);
        Ok(Box::new(Groups { fold: new(), new }))
    }

    fn default_value(&self, _: &DataType) -> DataFusionResult<ScalarValue> {
        OneGroup::new(&self.definition.new).evaluate()
    }
}

impl PartialEq for Aggregator {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Aggregator {}

impl Hash for Aggregator {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

impl fmt::Debug for Aggregator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.identity().fmt(f)
    }
}

struct Groups {
    fold: Box<dyn Fold>,
    new: NewFold,
}

impl GroupsAccumulator for Groups {
    fn update_batch(
        &mut self,
        arguments: &[ArrayRef],
        groups: &[usize],
        condition: Option<&BooleanArray>,
        total_groups: usize,
    ) -> DataFusionResult<()> {
        self.fold.resize(total_groups);
        let Some(condition) = condition else { return Ok(self.fold.update(arguments, groups)?) };
        let arguments: Vec<ArrayRef> =
            arguments.iter().map(|column| filter(column, condition)).try_collect()?;
        let kept = groups.iter().zip(condition).filter(|(_, keep)| *keep == Some(true));
        Ok(self.fold.update(&arguments, &kept.map(|(group, _)| *group).collect::<Vec<_>>())?)
    }

    fn merge_batch(
        &mut self,
        states: &[ArrayRef],
        groups: &[usize],
        total_groups: usize,
    ) -> DataFusionResult<()> {
        self.fold.resize(total_groups);
        Ok(self.fold.merge(states, groups)?)
    }

    fn state(&mut self, groups: EmitTo) -> DataFusionResult<Vec<ArrayRef>> {
        Ok(self.fold.take_states(groups)?)
    }

    fn evaluate(&mut self, groups: EmitTo) -> DataFusionResult<ArrayRef> {
        Ok(self.fold.take_results(groups)?)
    }

    fn convert_to_state(
        &self,
        arguments: &[ArrayRef],
        condition: Option<&BooleanArray>,
    ) -> DataFusionResult<Vec<ArrayRef>> {
        let rows = arguments.first().map_or(0, |column| column.len());
        let mut each_alone = Self { fold: (self.new)(), new: self.new.clone() };
        each_alone.update_batch(arguments, &(0..rows).collect::<Vec<_>>(), condition, rows)?;
        each_alone.state(EmitTo::All)
    }

    fn size(&self) -> usize {
        self.fold.bytes()
    }
}

struct OneGroup(Box<dyn Fold>);

impl OneGroup {
    fn new(new: &NewFold) -> Self {
        let mut fold = new();
        fold.resize(1);
        Self(fold)
    }

    /// Reads the group without losing it, as a running total needs.
    fn peek<T>(&mut self, read: impl FnOnce(&mut dyn Fold, &[ArrayRef]) -> Result<T>) -> Result<T> {
        let states = self.0.take_states(EmitTo::All)?;
        let restore = |fold: &mut dyn Fold| {
            fold.resize(1);
            fold.merge(&states, &[0])
        };
        restore(self.0.as_mut())?;
        let value = read(self.0.as_mut(), &states)?;
        self.0.take_states(EmitTo::All)?;
        restore(self.0.as_mut())?;
        Ok(value)
    }
}

fn same_group(columns: &[ArrayRef]) -> Vec<usize> {
    vec![0; columns.first().map_or(0, |column| column.len())]
}

impl Accumulator for OneGroup {
    fn update_batch(&mut self, arguments: &[ArrayRef]) -> DataFusionResult<()> {
        Ok(self.0.update(arguments, &same_group(arguments))?)
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> DataFusionResult<()> {
        Ok(self.0.merge(states, &same_group(states))?)
    }

    fn state(&mut self) -> DataFusionResult<Vec<ScalarValue>> {
        let states = self.peek(|_, states| Ok(states.to_vec()))?;
        states.iter().map(|state| ScalarValue::try_from_array(state, 0)).collect()
    }

    fn evaluate(&mut self) -> DataFusionResult<ScalarValue> {
        ScalarValue::try_from_array(&self.peek(|fold, _| fold.take_results(EmitTo::All))?, 0)
    }

    fn size(&self) -> usize {
        self.0.bytes()
    }
}

impl fmt::Debug for OneGroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("OneGroup")
    }
}

/// Keeps the rows of a sliding frame and folds them afresh each time, since a fold cannot forget a row.
struct Frame {
    new: NewFold,
    batches: VecDeque<Vec<ArrayRef>>,
}

impl Frame {
    fn folded(&self) -> DataFusionResult<OneGroup> {
        let mut group = OneGroup::new(&self.new);
        self.batches.iter().try_for_each(|batch| group.update_batch(batch))?;
        Ok(group)
    }
}

impl Accumulator for Frame {
    fn update_batch(&mut self, arguments: &[ArrayRef]) -> DataFusionResult<()> {
        self.batches.push_back(arguments.to_vec());
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn retract_batch(&mut self, arguments: &[ArrayRef]) -> DataFusionResult<()> {
        let mut leaving = arguments.first().map_or(0, |column| column.len());
        while leaving > 0
            && let Some(oldest) = self.batches.pop_front()
        {
            let rows = oldest.first().map_or(0, |column| column.len());
            if rows > leaving {
                self.batches
                    .push_front(oldest.iter().map(|column| column.slice(leaving, rows - leaving)).collect());
            }
            leaving = leaving.saturating_sub(rows);
        }
        Ok(())
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> DataFusionResult<()> {
        Err(datafusion::error::DataFusionError::Internal("a sliding frame cannot be merged".to_owned()))
    }

    fn state(&mut self) -> DataFusionResult<Vec<ScalarValue>> {
        self.folded()?.state()
    }

    fn evaluate(&mut self) -> DataFusionResult<ScalarValue> {
        self.folded()?.evaluate()
    }

    fn size(&self) -> usize {
        self.batches.len() * size_of::<Vec<ArrayRef>>()
    }
}

impl fmt::Debug for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Frame")
    }
}
