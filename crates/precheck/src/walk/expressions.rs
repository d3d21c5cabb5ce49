//! Evaluates expressions as far as their values can be known, and reports the refused symbols that they use.

use anvil_policy::{Refusal, Rule};
use ruff_python_ast::{
    Comprehension, Expr, ExprAttribute, ExprFString, ExprLambda, ExprSubscript, FStringPart, InterpolatedStringElement,
    Operator,
    visitor::{self, Visitor},
};
use ruff_text_size::{Ranged, TextSize};

use super::walker::Walker;
use crate::{
    scope::{Scope, ScopeKind},
    symbols,
    value::StaticValue,
};

impl<'a> Walker<'a> {
    /// Visits an expression, and returns what is known of its value.
    pub fn evaluate(&mut self, expression: &'a Expr) -> StaticValue {
        if let Expr::Attribute(ExprAttribute { ctx, .. }) | Expr::Subscript(ExprSubscript { ctx, .. }) = expression
            && !ctx.is_load()
        {
            self.note_target(expression);
        }
        match expression {
            Expr::Name(name) if name.ctx.is_load() => {
                let value = self.look_up(&name.id);
                self.use_symbol(value, name.start())
            }
            Expr::Name(name) => {
                self.assign(&name.id, &StaticValue::Unknown);
                StaticValue::Unknown
            }
            Expr::Attribute(attribute) => match self.evaluate(&attribute.value) {
                object if attribute.ctx.is_load() => self.attribute(&object, &attribute.attr, attribute),
                _ => StaticValue::Unknown,
            },
            Expr::Call(call) => self.call(call),
            Expr::StringLiteral(literal) => StaticValue::text(literal.value.to_str()),
            Expr::BytesLiteral(literal) => String::from_utf8(literal.value.bytes().collect())
                .map_or(StaticValue::Unknown, |text| StaticValue::text(&text)),
            Expr::FString(string) => self.f_string(string),
            Expr::BinOp(operation) => {
                match (self.evaluate(&operation.left), operation.op, self.evaluate(&operation.right)) {
                    (left, Operator::Add, right) => left.concatenate(&right),
                    (left, Operator::Div, right) => StaticValue::join([&left, &right]).into_path(),
                    _ => StaticValue::Unknown,
                }
            }
            // `os.__dict__["fork"]` and `__builtins__["eval"]` are attribute accesses in disguise.
            Expr::Subscript(subscript) => match (self.evaluate(&subscript.value), self.evaluate(&subscript.slice)) {
                (StaticValue::Symbol(symbol), StaticValue::Text(name)) if subscript.ctx.is_load() => self.attribute(
                    &StaticValue::Symbol(symbol.trim_end_matches(".__dict__").to_owned()),
                    &name,
                    subscript,
                ),
                _ => StaticValue::Unknown,
            },
            Expr::Lambda(lambda) => self.lambda(lambda),
            Expr::ListComp(list) => self.comprehension(expression, &list.generators),
            Expr::SetComp(set) => self.comprehension(expression, &set.generators),
            Expr::DictComp(dict) => self.comprehension(expression, &dict.generators),
            Expr::Generator(generator) => self.comprehension(expression, &generator.generators),
            _ => {
                visitor::walk_expr(self, expression);
                StaticValue::Unknown
            }
        }
    }

    /// Checks and evaluates `object.name`. A finding is placed at the start of `expression`.
    pub fn attribute(&mut self, object: &StaticValue, name: &str, expression: impl Ranged) -> StaticValue {
        if symbols::is_traversal(name) && !self.prescan.own_attributes.contains(name) {
            self.report(expression.start(), Refusal::new(Rule::Traversal, name));
        }
        self.use_symbol(object.attribute(name), expression.start())
    }

    /// Reports the value if it is a refused symbol.
    fn use_symbol(&mut self, value: StaticValue, offset: TextSize) -> StaticValue {
        if let StaticValue::Symbol(symbol) = &value {
            self.note_member(symbol);
            self.import_notes.note_symbol(symbol, offset);
        }
        if let StaticValue::Symbol(symbol) = &value
            && let Some((rule, name)) = symbols::broken_rule(symbol)
            && !(rule == Rule::Eval && self.policy.may_eval)
            && !(rule == Rule::Process && self.policy.may_start_processes)
        {
            self.report(offset, Refusal::new(rule, name));
            // Forget the value, so that a name it is assigned to is not reported again at each use.
            return StaticValue::Unknown;
        }
        value
    }

    fn f_string(&mut self, string: &'a ExprFString) -> StaticValue {
        let mut text = StaticValue::text("");
        for part in &string.value {
            match part {
                FStringPart::Literal(literal) => text = text.concatenate(&StaticValue::text(literal)),
                FStringPart::FString(part) => {
                    for element in &part.elements {
                        text = text.concatenate(&self.f_string_element(element));
                    }
                }
            }
        }
        text
    }

    fn f_string_element(&mut self, element: &'a InterpolatedStringElement) -> StaticValue {
        match element {
            InterpolatedStringElement::Literal(literal) => StaticValue::text(literal),
            InterpolatedStringElement::Interpolation(field)
                if field.format_spec.is_none() && field.debug_text.is_none() && field.conversion.is_none() =>
            {
                self.evaluate(&field.expression)
            }
            InterpolatedStringElement::Interpolation(_) => {
                visitor::walk_interpolated_string_element(self, element);
                StaticValue::Unknown
            }
        }
    }

    fn lambda(&mut self, lambda: &'a ExprLambda) -> StaticValue {
        if let Some(parameters) = &lambda.parameters {
            self.visit_parameters(parameters);
        }
        // The body runs later, when a name may have been rebound.
        self.block += 1;
        let scope = Scope::new(ScopeKind::Function, |scope| {
            if let Some(parameters) = &lambda.parameters {
                scope.declare_parameters(parameters);
            }
            scope.visit_expr(&lambda.body);
        });
        self.in_scope(scope, |walker| walker.visit_expr(&lambda.body));
        StaticValue::Unknown
    }

    fn comprehension(&mut self, expression: &'a Expr, generators: &'a [Comprehension]) -> StaticValue {
        let declare_targets = |scope: &mut Scope<'a>| {
            for generator in generators {
                scope.visit_expr(&generator.target);
            }
        };
        self.in_scope(Scope::new(ScopeKind::Function, declare_targets), |walker| {
            visitor::walk_expr(walker, expression)
        });
        StaticValue::Unknown
    }
}
