//! Follows one step to its end. Unlike a script, a step can call tools, and is interrupted before it is killed.

use std::time::Duration;

use anvil_protocol::{Outcome, ToolResult, session_response::Event};
use futures_util::{Stream, StreamExt, future::OptionFuture};
use tokio::{sync::mpsc::Sender, time::sleep_until};

use super::tool_calls::ToolCalls;
use crate::{
    execution::{CodeEnd, EventLoop, LoopExit, WorkerEvent},
    verdict::StopCause,
};

/// How long a step has to stop by itself after it is interrupted.
const INTERRUPT_GRACE: Duration = Duration::from_secs(2);

/// What a caller may send while a step runs.
pub enum CallerMessage {
    Cancel,
    ToolResult(ToolResult),
}

/// Once this stream ends, the step's tool calls fail.
pub type CallerMessages<'a> = &'a mut (dyn Stream<Item = CallerMessage> + Send + Unpin);

pub async fn run_step(
    mut event_loop: EventLoop<'_, Event>,
    is_command: bool,
    tool_calls: &mut ToolCalls,
    events: &Sender<Event>,
    messages: CallerMessages<'_>,
) -> CodeEnd {
    let mut exit = wait_for_end(&mut event_loop, is_command, tool_calls, events, messages).await;
    // The code may have ended with a call still open.
    event_loop.set_waiting_for_tool(false);
    // A command may have passed a limit since the last sample. That too ends its processes, and not the session.
    if is_command
        && matches!(exit, LoopExit::Finished { .. })
        && let Some(cause) = event_loop.check_limits()
    {
        exit = LoopExit::Interrupted(cause);
    }
    match &exit {
        LoopExit::Interrupted(cause) if cause.allows_interrupt() => event_loop.kill_own_processes().await,
        LoopExit::Interrupted(_) => drop(event_loop.kill_all_processes().await),
        _ => {}
    }
    let exceeded = event_loop.check_limits();
    // CPU time counts for each step. Any other limit that is still exceeded now ends the session.
    let can_continue = exceeded.as_ref().is_none_or(|cause| cause.outcome == Outcome::CpuLimit);
    let end = match exit {
        LoopExit::Finished { end, value_json } if can_continue => {
            event_loop.finished(end, value_json, exceeded.map(|cause| cause.interrupted()))
        }
        LoopExit::Interrupted(cause) if can_continue => {
            event_loop.into_code_end(if is_command { cause.killed() } else { cause.interrupted() }, None)
        }
        exit => {
            event_loop.worker().process.kill();
            event_loop.kill_all_processes().await;
            return event_loop.finish(exit, exceeded).await;
        }
    };
    CodeEnd { keeps_state: true, ..end }
}

async fn wait_for_end(
    event_loop: &mut EventLoop<'_, Event>,
    is_command: bool,
    tool_calls: &mut ToolCalls,
    events: &Sender<Event>,
    messages: CallerMessages<'_>,
) -> LoopExit {
    let mut interrupted: Option<StopCause> = None;
    let mut is_caller_answering = true;
    loop {
        let tool_deadline = tool_calls.next_deadline();
        event_loop.set_waiting_for_tool(tool_deadline.is_some());
        // The arguments of a call can be large, so the daemon holds those of only one.
        event_loop.set_reading_messages(tool_calls.unsent.is_none());
        let mut stop_cause = None;
        tokio::select! {
            event = event_loop.next_event() => match (event, &interrupted) {
                (WorkerEvent::Finished { end, value_json }, None) => return LoopExit::Finished { end, value_json },
                (WorkerEvent::Finished { .. }, Some(cause)) => return LoopExit::Interrupted(cause.clone()),
                (WorkerEvent::Died, None) => return LoopExit::Died,
                (WorkerEvent::Died | WorkerEvent::Deadline(_), Some(cause)) => return LoopExit::Stopped(cause.clone()),
                (WorkerEvent::Deadline(cause) | WorkerEvent::OverLimit(cause), _) => stop_cause = Some(cause),
                (WorkerEvent::WantsStdin, _) => event_loop.close_control(),
                (WorkerEvent::ToolCall(call), _) => tool_calls.begin(call, &mut event_loop.worker().control),
            },
            Ok(permit) = events.reserve(), if tool_calls.unsent.is_some() => {
                if let Some(call) = tool_calls.unsent.take() {
                    permit.send(Event::ToolCall(call));
                }
            }
            Some(()) = OptionFuture::from(tool_deadline.map(sleep_until)) => {
                tool_calls.time_out_oldest(&mut event_loop.worker().control);
            }
            message = messages.next(), if is_caller_answering => match message {
                Some(CallerMessage::Cancel) => stop_cause = Some(StopCause::cancelled_by_caller()),
                Some(CallerMessage::ToolResult(result)) => tool_calls.finish(result, &mut event_loop.worker().control),
                None => is_caller_answering = false,
            },
        }
        match stop_cause {
            // Killing a command frees what it holds, so the interpreter can stay.
            Some(cause) if !cause.allows_interrupt() && !is_command => return LoopExit::Stopped(cause),
            Some(cause) if interrupted.is_none() => {
                if !cause.allows_interrupt() {
                    event_loop.kill_all_processes().await;
                }
                event_loop.interrupt(INTERRUPT_GRACE);
                interrupted = Some(cause);
            }
            _ => {}
        }
        if interrupted.is_some() || !is_caller_answering {
            tool_calls.fail_all("the caller answers no more calls in this step", &mut event_loop.worker().control);
        }
    }
}
