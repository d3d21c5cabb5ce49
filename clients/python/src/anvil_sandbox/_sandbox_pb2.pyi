from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Rollback(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    ROLLBACK_UNSPECIFIED: _ClassVar[Rollback]
    ROLLBACK_KILLED: _ClassVar[Rollback]
    ROLLBACK_FAILED: _ClassVar[Rollback]
    ROLLBACK_NEVER: _ClassVar[Rollback]

class Outcome(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    OUTCOME_UNSPECIFIED: _ClassVar[Outcome]
    OUTCOME_OK: _ClassVar[Outcome]
    OUTCOME_ERROR: _ClassVar[Outcome]
    OUTCOME_CRASHED: _ClassVar[Outcome]
    OUTCOME_BLOCKED: _ClassVar[Outcome]
    OUTCOME_TIMEOUT: _ClassVar[Outcome]
    OUTCOME_CPU_LIMIT: _ClassVar[Outcome]
    OUTCOME_MEMORY_LIMIT: _ClassVar[Outcome]
    OUTCOME_DISK_LIMIT: _ClassVar[Outcome]
    OUTCOME_CANCELLED: _ClassVar[Outcome]
    OUTCOME_PROCESS_LIMIT: _ClassVar[Outcome]
ROLLBACK_UNSPECIFIED: Rollback
ROLLBACK_KILLED: Rollback
ROLLBACK_FAILED: Rollback
ROLLBACK_NEVER: Rollback
OUTCOME_UNSPECIFIED: Outcome
OUTCOME_OK: Outcome
OUTCOME_ERROR: Outcome
OUTCOME_CRASHED: Outcome
OUTCOME_BLOCKED: Outcome
OUTCOME_TIMEOUT: Outcome
OUTCOME_CPU_LIMIT: Outcome
OUTCOME_MEMORY_LIMIT: Outcome
OUTCOME_DISK_LIMIT: Outcome
OUTCOME_CANCELLED: Outcome
OUTCOME_PROCESS_LIMIT: Outcome

class RunRequest(_message.Message):
    __slots__ = ("code", "files", "profile", "limits", "args", "script_name", "capabilities", "skip", "diff", "no_diff", "whole_stdout", "input_bytes", "merge", "stdin", "stdin_on_request", "env", "seed", "for_model", "inline_figures", "time_zone", "command", "directories")
    class EnvEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    CODE_FIELD_NUMBER: _ClassVar[int]
    FILES_FIELD_NUMBER: _ClassVar[int]
    PROFILE_FIELD_NUMBER: _ClassVar[int]
    LIMITS_FIELD_NUMBER: _ClassVar[int]
    ARGS_FIELD_NUMBER: _ClassVar[int]
    SCRIPT_NAME_FIELD_NUMBER: _ClassVar[int]
    CAPABILITIES_FIELD_NUMBER: _ClassVar[int]
    SKIP_FIELD_NUMBER: _ClassVar[int]
    DIFF_FIELD_NUMBER: _ClassVar[int]
    NO_DIFF_FIELD_NUMBER: _ClassVar[int]
    WHOLE_STDOUT_FIELD_NUMBER: _ClassVar[int]
    INPUT_BYTES_FIELD_NUMBER: _ClassVar[int]
    MERGE_FIELD_NUMBER: _ClassVar[int]
    STDIN_FIELD_NUMBER: _ClassVar[int]
    STDIN_ON_REQUEST_FIELD_NUMBER: _ClassVar[int]
    ENV_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    FOR_MODEL_FIELD_NUMBER: _ClassVar[int]
    INLINE_FIGURES_FIELD_NUMBER: _ClassVar[int]
    TIME_ZONE_FIELD_NUMBER: _ClassVar[int]
    COMMAND_FIELD_NUMBER: _ClassVar[int]
    DIRECTORIES_FIELD_NUMBER: _ClassVar[int]
    code: str
    files: _containers.RepeatedCompositeFieldContainer[File]
    profile: str
    limits: Limits
    args: _containers.RepeatedScalarFieldContainer[str]
    script_name: str
    capabilities: _containers.RepeatedScalarFieldContainer[str]
    skip: _containers.RepeatedScalarFieldContainer[str]
    diff: DiffOptions
    no_diff: bool
    whole_stdout: bool
    input_bytes: int
    merge: bool
    stdin: bytes
    stdin_on_request: bool
    env: _containers.ScalarMap[str, str]
    seed: int
    for_model: ModelTextOptions
    inline_figures: bool
    time_zone: str
    command: _containers.RepeatedScalarFieldContainer[str]
    directories: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, code: _Optional[str] = ..., files: _Optional[_Iterable[_Union[File, _Mapping]]] = ..., profile: _Optional[str] = ..., limits: _Optional[_Union[Limits, _Mapping]] = ..., args: _Optional[_Iterable[str]] = ..., script_name: _Optional[str] = ..., capabilities: _Optional[_Iterable[str]] = ..., skip: _Optional[_Iterable[str]] = ..., diff: _Optional[_Union[DiffOptions, _Mapping]] = ..., no_diff: bool = ..., whole_stdout: bool = ..., input_bytes: _Optional[int] = ..., merge: bool = ..., stdin: _Optional[bytes] = ..., stdin_on_request: bool = ..., env: _Optional[_Mapping[str, str]] = ..., seed: _Optional[int] = ..., for_model: _Optional[_Union[ModelTextOptions, _Mapping]] = ..., inline_figures: bool = ..., time_zone: _Optional[str] = ..., command: _Optional[_Iterable[str]] = ..., directories: _Optional[_Iterable[str]] = ...) -> None: ...

class ModelTextOptions(_message.Message):
    __slots__ = ("output_characters",)
    OUTPUT_CHARACTERS_FIELD_NUMBER: _ClassVar[int]
    output_characters: int
    def __init__(self, output_characters: _Optional[int] = ...) -> None: ...

class ModelText(_message.Message):
    __slots__ = ("output", "value", "report")
    OUTPUT_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    REPORT_FIELD_NUMBER: _ClassVar[int]
    output: str
    value: str
    report: str
    def __init__(self, output: _Optional[str] = ..., value: _Optional[str] = ..., report: _Optional[str] = ...) -> None: ...

class File(_message.Message):
    __slots__ = ("path", "content", "executable")
    PATH_FIELD_NUMBER: _ClassVar[int]
    CONTENT_FIELD_NUMBER: _ClassVar[int]
    EXECUTABLE_FIELD_NUMBER: _ClassVar[int]
    path: str
    content: bytes
    executable: bool
    def __init__(self, path: _Optional[str] = ..., content: _Optional[bytes] = ..., executable: bool = ...) -> None: ...

class Limits(_message.Message):
    __slots__ = ("timeout_seconds", "cpu_seconds", "cpu_share", "memory_mb", "file_size_mb", "disk_mb", "file_count", "threads", "descriptors", "output_mb", "processes")
    TIMEOUT_SECONDS_FIELD_NUMBER: _ClassVar[int]
    CPU_SECONDS_FIELD_NUMBER: _ClassVar[int]
    CPU_SHARE_FIELD_NUMBER: _ClassVar[int]
    MEMORY_MB_FIELD_NUMBER: _ClassVar[int]
    FILE_SIZE_MB_FIELD_NUMBER: _ClassVar[int]
    DISK_MB_FIELD_NUMBER: _ClassVar[int]
    FILE_COUNT_FIELD_NUMBER: _ClassVar[int]
    THREADS_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTORS_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_MB_FIELD_NUMBER: _ClassVar[int]
    PROCESSES_FIELD_NUMBER: _ClassVar[int]
    timeout_seconds: float
    cpu_seconds: float
    cpu_share: float
    memory_mb: float
    file_size_mb: float
    disk_mb: float
    file_count: int
    threads: int
    descriptors: int
    output_mb: float
    processes: int
    def __init__(self, timeout_seconds: _Optional[float] = ..., cpu_seconds: _Optional[float] = ..., cpu_share: _Optional[float] = ..., memory_mb: _Optional[float] = ..., file_size_mb: _Optional[float] = ..., disk_mb: _Optional[float] = ..., file_count: _Optional[int] = ..., threads: _Optional[int] = ..., descriptors: _Optional[int] = ..., output_mb: _Optional[float] = ..., processes: _Optional[int] = ...) -> None: ...

class RunStreamRequest(_message.Message):
    __slots__ = ("run", "file", "start", "cancel", "stdin")
    RUN_FIELD_NUMBER: _ClassVar[int]
    FILE_FIELD_NUMBER: _ClassVar[int]
    START_FIELD_NUMBER: _ClassVar[int]
    CANCEL_FIELD_NUMBER: _ClassVar[int]
    STDIN_FIELD_NUMBER: _ClassVar[int]
    run: RunRequest
    file: File
    start: Start
    cancel: Cancel
    stdin: bytes
    def __init__(self, run: _Optional[_Union[RunRequest, _Mapping]] = ..., file: _Optional[_Union[File, _Mapping]] = ..., start: _Optional[_Union[Start, _Mapping]] = ..., cancel: _Optional[_Union[Cancel, _Mapping]] = ..., stdin: _Optional[bytes] = ...) -> None: ...

class Start(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Cancel(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class RunStreamResponse(_message.Message):
    __slots__ = ("run_id", "stdout", "stderr", "file", "result", "merged", "stdin_wanted", "piece")
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    STDOUT_FIELD_NUMBER: _ClassVar[int]
    STDERR_FIELD_NUMBER: _ClassVar[int]
    FILE_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    MERGED_FIELD_NUMBER: _ClassVar[int]
    STDIN_WANTED_FIELD_NUMBER: _ClassVar[int]
    PIECE_FIELD_NUMBER: _ClassVar[int]
    run_id: str
    stdout: bytes
    stderr: bytes
    file: File
    result: RunResult
    merged: File
    stdin_wanted: StdinWanted
    piece: bytes
    def __init__(self, run_id: _Optional[str] = ..., stdout: _Optional[bytes] = ..., stderr: _Optional[bytes] = ..., file: _Optional[_Union[File, _Mapping]] = ..., result: _Optional[_Union[RunResult, _Mapping]] = ..., merged: _Optional[_Union[File, _Mapping]] = ..., stdin_wanted: _Optional[_Union[StdinWanted, _Mapping]] = ..., piece: _Optional[bytes] = ...) -> None: ...

class StdinWanted(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class SessionRequest(_message.Message):
    __slots__ = ("open", "file", "step", "tool_result", "cancel", "checkpoint", "restore", "read_file", "list_files", "delete_file", "write_files")
    OPEN_FIELD_NUMBER: _ClassVar[int]
    FILE_FIELD_NUMBER: _ClassVar[int]
    STEP_FIELD_NUMBER: _ClassVar[int]
    TOOL_RESULT_FIELD_NUMBER: _ClassVar[int]
    CANCEL_FIELD_NUMBER: _ClassVar[int]
    CHECKPOINT_FIELD_NUMBER: _ClassVar[int]
    RESTORE_FIELD_NUMBER: _ClassVar[int]
    READ_FILE_FIELD_NUMBER: _ClassVar[int]
    LIST_FILES_FIELD_NUMBER: _ClassVar[int]
    DELETE_FILE_FIELD_NUMBER: _ClassVar[int]
    WRITE_FILES_FIELD_NUMBER: _ClassVar[int]
    open: OpenSession
    file: File
    step: Step
    tool_result: ToolResult
    cancel: Cancel
    checkpoint: Checkpoint
    restore: Restore
    read_file: str
    list_files: str
    delete_file: str
    write_files: WriteFiles
    def __init__(self, open: _Optional[_Union[OpenSession, _Mapping]] = ..., file: _Optional[_Union[File, _Mapping]] = ..., step: _Optional[_Union[Step, _Mapping]] = ..., tool_result: _Optional[_Union[ToolResult, _Mapping]] = ..., cancel: _Optional[_Union[Cancel, _Mapping]] = ..., checkpoint: _Optional[_Union[Checkpoint, _Mapping]] = ..., restore: _Optional[_Union[Restore, _Mapping]] = ..., read_file: _Optional[str] = ..., list_files: _Optional[str] = ..., delete_file: _Optional[str] = ..., write_files: _Optional[_Union[WriteFiles, _Mapping]] = ...) -> None: ...

class ExistsRequest(_message.Message):
    __slots__ = ("session_id", "path")
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    PATH_FIELD_NUMBER: _ClassVar[int]
    session_id: str
    path: str
    def __init__(self, session_id: _Optional[str] = ..., path: _Optional[str] = ...) -> None: ...

class ExistsResponse(_message.Message):
    __slots__ = ("exists",)
    EXISTS_FIELD_NUMBER: _ClassVar[int]
    exists: bool
    def __init__(self, exists: bool = ...) -> None: ...

class WriteFiles(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class FilesDone(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListedFile(_message.Message):
    __slots__ = ("path", "size")
    PATH_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    path: str
    size: int
    def __init__(self, path: _Optional[str] = ..., size: _Optional[int] = ...) -> None: ...

class Command(_message.Message):
    __slots__ = ("argv", "directory", "env", "stdin")
    class EnvEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    ARGV_FIELD_NUMBER: _ClassVar[int]
    DIRECTORY_FIELD_NUMBER: _ClassVar[int]
    ENV_FIELD_NUMBER: _ClassVar[int]
    STDIN_FIELD_NUMBER: _ClassVar[int]
    argv: _containers.RepeatedScalarFieldContainer[str]
    directory: str
    env: _containers.ScalarMap[str, str]
    stdin: bytes
    def __init__(self, argv: _Optional[_Iterable[str]] = ..., directory: _Optional[str] = ..., env: _Optional[_Mapping[str, str]] = ..., stdin: _Optional[bytes] = ...) -> None: ...

class Checkpoint(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Restore(_message.Message):
    __slots__ = ("mark",)
    MARK_FIELD_NUMBER: _ClassVar[int]
    mark: int
    def __init__(self, mark: _Optional[int] = ...) -> None: ...

class OpenSession(_message.Message):
    __slots__ = ("profile", "limits", "capabilities", "skip", "rich_values", "live_output", "rollback", "stdin", "env", "seed", "for_model", "time_zone", "tool_timeout_seconds")
    class EnvEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    PROFILE_FIELD_NUMBER: _ClassVar[int]
    LIMITS_FIELD_NUMBER: _ClassVar[int]
    CAPABILITIES_FIELD_NUMBER: _ClassVar[int]
    SKIP_FIELD_NUMBER: _ClassVar[int]
    RICH_VALUES_FIELD_NUMBER: _ClassVar[int]
    LIVE_OUTPUT_FIELD_NUMBER: _ClassVar[int]
    ROLLBACK_FIELD_NUMBER: _ClassVar[int]
    STDIN_FIELD_NUMBER: _ClassVar[int]
    ENV_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    FOR_MODEL_FIELD_NUMBER: _ClassVar[int]
    TIME_ZONE_FIELD_NUMBER: _ClassVar[int]
    TOOL_TIMEOUT_SECONDS_FIELD_NUMBER: _ClassVar[int]
    profile: str
    limits: Limits
    capabilities: _containers.RepeatedScalarFieldContainer[str]
    skip: _containers.RepeatedScalarFieldContainer[str]
    rich_values: _containers.RepeatedScalarFieldContainer[str]
    live_output: bool
    rollback: Rollback
    stdin: bytes
    env: _containers.ScalarMap[str, str]
    seed: int
    for_model: ModelTextOptions
    time_zone: str
    tool_timeout_seconds: float
    def __init__(self, profile: _Optional[str] = ..., limits: _Optional[_Union[Limits, _Mapping]] = ..., capabilities: _Optional[_Iterable[str]] = ..., skip: _Optional[_Iterable[str]] = ..., rich_values: _Optional[_Iterable[str]] = ..., live_output: bool = ..., rollback: _Optional[_Union[Rollback, str]] = ..., stdin: _Optional[bytes] = ..., env: _Optional[_Mapping[str, str]] = ..., seed: _Optional[int] = ..., for_model: _Optional[_Union[ModelTextOptions, _Mapping]] = ..., time_zone: _Optional[str] = ..., tool_timeout_seconds: _Optional[float] = ...) -> None: ...

class Step(_message.Message):
    __slots__ = ("code", "timeout_seconds", "tools", "variables", "command", "directories")
    class VariablesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    CODE_FIELD_NUMBER: _ClassVar[int]
    TIMEOUT_SECONDS_FIELD_NUMBER: _ClassVar[int]
    TOOLS_FIELD_NUMBER: _ClassVar[int]
    VARIABLES_FIELD_NUMBER: _ClassVar[int]
    COMMAND_FIELD_NUMBER: _ClassVar[int]
    DIRECTORIES_FIELD_NUMBER: _ClassVar[int]
    code: str
    timeout_seconds: float
    tools: _containers.RepeatedCompositeFieldContainer[Tool]
    variables: _containers.ScalarMap[str, str]
    command: Command
    directories: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, code: _Optional[str] = ..., timeout_seconds: _Optional[float] = ..., tools: _Optional[_Iterable[_Union[Tool, _Mapping]]] = ..., variables: _Optional[_Mapping[str, str]] = ..., command: _Optional[_Union[Command, _Mapping]] = ..., directories: _Optional[_Iterable[str]] = ...) -> None: ...

class Tool(_message.Message):
    __slots__ = ("name", "ends_step")
    NAME_FIELD_NUMBER: _ClassVar[int]
    ENDS_STEP_FIELD_NUMBER: _ClassVar[int]
    name: str
    ends_step: bool
    def __init__(self, name: _Optional[str] = ..., ends_step: bool = ...) -> None: ...

class ToolCall(_message.Message):
    __slots__ = ("id", "name", "arguments_json", "timeout_seconds", "from_thread", "has_threads")
    ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    ARGUMENTS_JSON_FIELD_NUMBER: _ClassVar[int]
    TIMEOUT_SECONDS_FIELD_NUMBER: _ClassVar[int]
    FROM_THREAD_FIELD_NUMBER: _ClassVar[int]
    HAS_THREADS_FIELD_NUMBER: _ClassVar[int]
    id: int
    name: str
    arguments_json: str
    timeout_seconds: float
    from_thread: bool
    has_threads: bool
    def __init__(self, id: _Optional[int] = ..., name: _Optional[str] = ..., arguments_json: _Optional[str] = ..., timeout_seconds: _Optional[float] = ..., from_thread: bool = ..., has_threads: bool = ...) -> None: ...

class ToolResult(_message.Message):
    __slots__ = ("id", "value_json", "error_types", "error_message")
    ID_FIELD_NUMBER: _ClassVar[int]
    VALUE_JSON_FIELD_NUMBER: _ClassVar[int]
    ERROR_TYPES_FIELD_NUMBER: _ClassVar[int]
    ERROR_MESSAGE_FIELD_NUMBER: _ClassVar[int]
    id: int
    value_json: str
    error_types: _containers.RepeatedScalarFieldContainer[str]
    error_message: str
    def __init__(self, id: _Optional[int] = ..., value_json: _Optional[str] = ..., error_types: _Optional[_Iterable[str]] = ..., error_message: _Optional[str] = ...) -> None: ...

class SessionResponse(_message.Message):
    __slots__ = ("opened", "stdout", "stderr", "file", "tool_call", "result", "refused", "marked", "listed", "files_done", "piece")
    OPENED_FIELD_NUMBER: _ClassVar[int]
    STDOUT_FIELD_NUMBER: _ClassVar[int]
    STDERR_FIELD_NUMBER: _ClassVar[int]
    FILE_FIELD_NUMBER: _ClassVar[int]
    TOOL_CALL_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    REFUSED_FIELD_NUMBER: _ClassVar[int]
    MARKED_FIELD_NUMBER: _ClassVar[int]
    LISTED_FIELD_NUMBER: _ClassVar[int]
    FILES_DONE_FIELD_NUMBER: _ClassVar[int]
    PIECE_FIELD_NUMBER: _ClassVar[int]
    opened: SessionOpened
    stdout: bytes
    stderr: bytes
    file: File
    tool_call: ToolCall
    result: StepResult
    refused: StepRefused
    marked: int
    listed: ListedFile
    files_done: FilesDone
    piece: bytes
    def __init__(self, opened: _Optional[_Union[SessionOpened, _Mapping]] = ..., stdout: _Optional[bytes] = ..., stderr: _Optional[bytes] = ..., file: _Optional[_Union[File, _Mapping]] = ..., tool_call: _Optional[_Union[ToolCall, _Mapping]] = ..., result: _Optional[_Union[StepResult, _Mapping]] = ..., refused: _Optional[_Union[StepRefused, _Mapping]] = ..., marked: _Optional[int] = ..., listed: _Optional[_Union[ListedFile, _Mapping]] = ..., files_done: _Optional[_Union[FilesDone, _Mapping]] = ..., piece: _Optional[bytes] = ...) -> None: ...

class StepRefused(_message.Message):
    __slots__ = ("reason", "files_taken", "not_found")
    REASON_FIELD_NUMBER: _ClassVar[int]
    FILES_TAKEN_FIELD_NUMBER: _ClassVar[int]
    NOT_FOUND_FIELD_NUMBER: _ClassVar[int]
    reason: str
    files_taken: int
    not_found: bool
    def __init__(self, reason: _Optional[str] = ..., files_taken: _Optional[int] = ..., not_found: bool = ...) -> None: ...

class SessionOpened(_message.Message):
    __slots__ = ("capabilities", "imports", "session_id")
    CAPABILITIES_FIELD_NUMBER: _ClassVar[int]
    IMPORTS_FIELD_NUMBER: _ClassVar[int]
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    capabilities: _containers.RepeatedCompositeFieldContainer[CapabilityDecision]
    imports: _containers.RepeatedScalarFieldContainer[str]
    session_id: str
    def __init__(self, capabilities: _Optional[_Iterable[_Union[CapabilityDecision, _Mapping]]] = ..., imports: _Optional[_Iterable[str]] = ..., session_id: _Optional[str] = ...) -> None: ...

class StepResult(_message.Message):
    __slots__ = ("result", "value_json", "state_lost", "rolled_back")
    RESULT_FIELD_NUMBER: _ClassVar[int]
    VALUE_JSON_FIELD_NUMBER: _ClassVar[int]
    STATE_LOST_FIELD_NUMBER: _ClassVar[int]
    ROLLED_BACK_FIELD_NUMBER: _ClassVar[int]
    result: RunResult
    value_json: str
    state_lost: bool
    rolled_back: bool
    def __init__(self, result: _Optional[_Union[RunResult, _Mapping]] = ..., value_json: _Optional[str] = ..., state_lost: bool = ..., rolled_back: bool = ...) -> None: ...

class SavedSession(_message.Message):
    __slots__ = ("profile", "inputs", "directories", "start", "steps", "outputs", "deleted")
    PROFILE_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    DIRECTORIES_FIELD_NUMBER: _ClassVar[int]
    START_FIELD_NUMBER: _ClassVar[int]
    STEPS_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    DELETED_FIELD_NUMBER: _ClassVar[int]
    profile: str
    inputs: _containers.RepeatedCompositeFieldContainer[SavedInput]
    directories: _containers.RepeatedCompositeFieldContainer[SavedDirectory]
    start: str
    steps: _containers.RepeatedCompositeFieldContainer[SavedStep]
    outputs: _containers.RepeatedCompositeFieldContainer[File]
    deleted: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, profile: _Optional[str] = ..., inputs: _Optional[_Iterable[_Union[SavedInput, _Mapping]]] = ..., directories: _Optional[_Iterable[_Union[SavedDirectory, _Mapping]]] = ..., start: _Optional[str] = ..., steps: _Optional[_Iterable[_Union[SavedStep, _Mapping]]] = ..., outputs: _Optional[_Iterable[_Union[File, _Mapping]]] = ..., deleted: _Optional[_Iterable[str]] = ...) -> None: ...

class SavedInput(_message.Message):
    __slots__ = ("file", "origin")
    FILE_FIELD_NUMBER: _ClassVar[int]
    ORIGIN_FIELD_NUMBER: _ClassVar[int]
    file: File
    origin: str
    def __init__(self, file: _Optional[_Union[File, _Mapping]] = ..., origin: _Optional[str] = ...) -> None: ...

class SavedDirectory(_message.Message):
    __slots__ = ("name", "origin")
    NAME_FIELD_NUMBER: _ClassVar[int]
    ORIGIN_FIELD_NUMBER: _ClassVar[int]
    name: str
    origin: str
    def __init__(self, name: _Optional[str] = ..., origin: _Optional[str] = ...) -> None: ...

class SavedStep(_message.Message):
    __slots__ = ("code", "argv", "result", "edited_path")
    CODE_FIELD_NUMBER: _ClassVar[int]
    ARGV_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    EDITED_PATH_FIELD_NUMBER: _ClassVar[int]
    code: str
    argv: _containers.RepeatedScalarFieldContainer[str]
    result: RunResult
    edited_path: str
    def __init__(self, code: _Optional[str] = ..., argv: _Optional[_Iterable[str]] = ..., result: _Optional[_Union[RunResult, _Mapping]] = ..., edited_path: _Optional[str] = ...) -> None: ...

class RunResult(_message.Message):
    __slots__ = ("run_id", "outcome", "reason", "exit_code", "signal", "stdout", "stderr", "denials", "artifacts", "usage", "isolation", "stdout_dropped_bytes", "stderr_dropped_bytes", "left_out", "deleted", "notices", "capabilities", "connections", "trace", "blast_radius", "diffs", "output_directory", "splits", "merged", "for_model")
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    EXIT_CODE_FIELD_NUMBER: _ClassVar[int]
    SIGNAL_FIELD_NUMBER: _ClassVar[int]
    STDOUT_FIELD_NUMBER: _ClassVar[int]
    STDERR_FIELD_NUMBER: _ClassVar[int]
    DENIALS_FIELD_NUMBER: _ClassVar[int]
    ARTIFACTS_FIELD_NUMBER: _ClassVar[int]
    USAGE_FIELD_NUMBER: _ClassVar[int]
    ISOLATION_FIELD_NUMBER: _ClassVar[int]
    STDOUT_DROPPED_BYTES_FIELD_NUMBER: _ClassVar[int]
    STDERR_DROPPED_BYTES_FIELD_NUMBER: _ClassVar[int]
    LEFT_OUT_FIELD_NUMBER: _ClassVar[int]
    DELETED_FIELD_NUMBER: _ClassVar[int]
    NOTICES_FIELD_NUMBER: _ClassVar[int]
    CAPABILITIES_FIELD_NUMBER: _ClassVar[int]
    CONNECTIONS_FIELD_NUMBER: _ClassVar[int]
    TRACE_FIELD_NUMBER: _ClassVar[int]
    BLAST_RADIUS_FIELD_NUMBER: _ClassVar[int]
    DIFFS_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_DIRECTORY_FIELD_NUMBER: _ClassVar[int]
    SPLITS_FIELD_NUMBER: _ClassVar[int]
    MERGED_FIELD_NUMBER: _ClassVar[int]
    FOR_MODEL_FIELD_NUMBER: _ClassVar[int]
    run_id: str
    outcome: Outcome
    reason: str
    exit_code: int
    signal: int
    stdout: bytes
    stderr: bytes
    denials: _containers.RepeatedCompositeFieldContainer[Denial]
    artifacts: _containers.RepeatedCompositeFieldContainer[Artifact]
    usage: Usage
    isolation: str
    stdout_dropped_bytes: int
    stderr_dropped_bytes: int
    left_out: _containers.RepeatedCompositeFieldContainer[LeftOut]
    deleted: _containers.RepeatedScalarFieldContainer[str]
    notices: _containers.RepeatedScalarFieldContainer[str]
    capabilities: _containers.RepeatedCompositeFieldContainer[CapabilityDecision]
    connections: _containers.RepeatedCompositeFieldContainer[Connection]
    trace: _containers.RepeatedCompositeFieldContainer[Stage]
    blast_radius: BlastRadius
    diffs: _containers.RepeatedCompositeFieldContainer[Diff]
    output_directory: str
    splits: _containers.RepeatedCompositeFieldContainer[Split]
    merged: _containers.RepeatedCompositeFieldContainer[Artifact]
    for_model: ModelText
    def __init__(self, run_id: _Optional[str] = ..., outcome: _Optional[_Union[Outcome, str]] = ..., reason: _Optional[str] = ..., exit_code: _Optional[int] = ..., signal: _Optional[int] = ..., stdout: _Optional[bytes] = ..., stderr: _Optional[bytes] = ..., denials: _Optional[_Iterable[_Union[Denial, _Mapping]]] = ..., artifacts: _Optional[_Iterable[_Union[Artifact, _Mapping]]] = ..., usage: _Optional[_Union[Usage, _Mapping]] = ..., isolation: _Optional[str] = ..., stdout_dropped_bytes: _Optional[int] = ..., stderr_dropped_bytes: _Optional[int] = ..., left_out: _Optional[_Iterable[_Union[LeftOut, _Mapping]]] = ..., deleted: _Optional[_Iterable[str]] = ..., notices: _Optional[_Iterable[str]] = ..., capabilities: _Optional[_Iterable[_Union[CapabilityDecision, _Mapping]]] = ..., connections: _Optional[_Iterable[_Union[Connection, _Mapping]]] = ..., trace: _Optional[_Iterable[_Union[Stage, _Mapping]]] = ..., blast_radius: _Optional[_Union[BlastRadius, _Mapping]] = ..., diffs: _Optional[_Iterable[_Union[Diff, _Mapping]]] = ..., output_directory: _Optional[str] = ..., splits: _Optional[_Iterable[_Union[Split, _Mapping]]] = ..., merged: _Optional[_Iterable[_Union[Artifact, _Mapping]]] = ..., for_model: _Optional[_Union[ModelText, _Mapping]] = ...) -> None: ...

class CheckResult(_message.Message):
    __slots__ = ("outcome", "denials", "capabilities", "notices", "duration_ms")
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    DENIALS_FIELD_NUMBER: _ClassVar[int]
    CAPABILITIES_FIELD_NUMBER: _ClassVar[int]
    NOTICES_FIELD_NUMBER: _ClassVar[int]
    DURATION_MS_FIELD_NUMBER: _ClassVar[int]
    outcome: Outcome
    denials: _containers.RepeatedCompositeFieldContainer[Denial]
    capabilities: _containers.RepeatedCompositeFieldContainer[CapabilityDecision]
    notices: _containers.RepeatedScalarFieldContainer[str]
    duration_ms: float
    def __init__(self, outcome: _Optional[_Union[Outcome, str]] = ..., denials: _Optional[_Iterable[_Union[Denial, _Mapping]]] = ..., capabilities: _Optional[_Iterable[_Union[CapabilityDecision, _Mapping]]] = ..., notices: _Optional[_Iterable[str]] = ..., duration_ms: _Optional[float] = ...) -> None: ...

class CapabilityDecision(_message.Message):
    __slots__ = ("name", "granted", "reason")
    NAME_FIELD_NUMBER: _ClassVar[int]
    GRANTED_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    name: str
    granted: bool
    reason: str
    def __init__(self, name: _Optional[str] = ..., granted: bool = ..., reason: _Optional[str] = ...) -> None: ...

class Connection(_message.Message):
    __slots__ = ("target", "allowed", "address", "count")
    TARGET_FIELD_NUMBER: _ClassVar[int]
    ALLOWED_FIELD_NUMBER: _ClassVar[int]
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    target: str
    allowed: bool
    address: str
    count: int
    def __init__(self, target: _Optional[str] = ..., allowed: bool = ..., address: _Optional[str] = ..., count: _Optional[int] = ...) -> None: ...

class Stage(_message.Message):
    __slots__ = ("stage", "start_ms", "duration_ms")
    STAGE_FIELD_NUMBER: _ClassVar[int]
    START_MS_FIELD_NUMBER: _ClassVar[int]
    DURATION_MS_FIELD_NUMBER: _ClassVar[int]
    stage: str
    start_ms: float
    duration_ms: float
    def __init__(self, stage: _Optional[str] = ..., start_ms: _Optional[float] = ..., duration_ms: _Optional[float] = ...) -> None: ...

class BlastRadius(_message.Message):
    __slots__ = ("files_read", "files_written", "hosts_reached", "capabilities", "denials", "peaks", "layers")
    FILES_READ_FIELD_NUMBER: _ClassVar[int]
    FILES_WRITTEN_FIELD_NUMBER: _ClassVar[int]
    HOSTS_REACHED_FIELD_NUMBER: _ClassVar[int]
    CAPABILITIES_FIELD_NUMBER: _ClassVar[int]
    DENIALS_FIELD_NUMBER: _ClassVar[int]
    PEAKS_FIELD_NUMBER: _ClassVar[int]
    LAYERS_FIELD_NUMBER: _ClassVar[int]
    files_read: _containers.RepeatedScalarFieldContainer[str]
    files_written: _containers.RepeatedScalarFieldContainer[str]
    hosts_reached: _containers.RepeatedScalarFieldContainer[str]
    capabilities: _containers.RepeatedScalarFieldContainer[str]
    denials: int
    peaks: _containers.RepeatedCompositeFieldContainer[Peak]
    layers: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, files_read: _Optional[_Iterable[str]] = ..., files_written: _Optional[_Iterable[str]] = ..., hosts_reached: _Optional[_Iterable[str]] = ..., capabilities: _Optional[_Iterable[str]] = ..., denials: _Optional[int] = ..., peaks: _Optional[_Iterable[_Union[Peak, _Mapping]]] = ..., layers: _Optional[_Iterable[str]] = ...) -> None: ...

class Peak(_message.Message):
    __slots__ = ("limit", "peak", "cap")
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    PEAK_FIELD_NUMBER: _ClassVar[int]
    CAP_FIELD_NUMBER: _ClassVar[int]
    limit: str
    peak: float
    cap: float
    def __init__(self, limit: _Optional[str] = ..., peak: _Optional[float] = ..., cap: _Optional[float] = ...) -> None: ...

class Denial(_message.Message):
    __slots__ = ("layer", "operation", "target", "line", "message", "hint", "column", "count", "model_hint", "program")
    LAYER_FIELD_NUMBER: _ClassVar[int]
    OPERATION_FIELD_NUMBER: _ClassVar[int]
    TARGET_FIELD_NUMBER: _ClassVar[int]
    LINE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    HINT_FIELD_NUMBER: _ClassVar[int]
    COLUMN_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    MODEL_HINT_FIELD_NUMBER: _ClassVar[int]
    PROGRAM_FIELD_NUMBER: _ClassVar[int]
    layer: str
    operation: str
    target: str
    line: int
    message: str
    hint: str
    column: int
    count: int
    model_hint: str
    program: str
    def __init__(self, layer: _Optional[str] = ..., operation: _Optional[str] = ..., target: _Optional[str] = ..., line: _Optional[int] = ..., message: _Optional[str] = ..., hint: _Optional[str] = ..., column: _Optional[int] = ..., count: _Optional[int] = ..., model_hint: _Optional[str] = ..., program: _Optional[str] = ...) -> None: ...

class Artifact(_message.Message):
    __slots__ = ("path", "change", "size", "sha256", "content", "content_omitted")
    PATH_FIELD_NUMBER: _ClassVar[int]
    CHANGE_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    SHA256_FIELD_NUMBER: _ClassVar[int]
    CONTENT_FIELD_NUMBER: _ClassVar[int]
    CONTENT_OMITTED_FIELD_NUMBER: _ClassVar[int]
    path: str
    change: str
    size: int
    sha256: str
    content: bytes
    content_omitted: bool
    def __init__(self, path: _Optional[str] = ..., change: _Optional[str] = ..., size: _Optional[int] = ..., sha256: _Optional[str] = ..., content: _Optional[bytes] = ..., content_omitted: bool = ...) -> None: ...

class LeftOut(_message.Message):
    __slots__ = ("path", "reason")
    PATH_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    path: str
    reason: str
    def __init__(self, path: _Optional[str] = ..., reason: _Optional[str] = ...) -> None: ...

class Usage(_message.Message):
    __slots__ = ("wall_ms", "cpu_ms", "peak_memory_bytes")
    WALL_MS_FIELD_NUMBER: _ClassVar[int]
    CPU_MS_FIELD_NUMBER: _ClassVar[int]
    PEAK_MEMORY_BYTES_FIELD_NUMBER: _ClassVar[int]
    wall_ms: float
    cpu_ms: float
    peak_memory_bytes: int
    def __init__(self, wall_ms: _Optional[float] = ..., cpu_ms: _Optional[float] = ..., peak_memory_bytes: _Optional[int] = ...) -> None: ...

class PingRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class PingResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class StatusRequest(_message.Message):
    __slots__ = ("brief",)
    BRIEF_FIELD_NUMBER: _ClassVar[int]
    brief: bool
    def __init__(self, brief: bool = ...) -> None: ...

class StatusResponse(_message.Message):
    __slots__ = ("version", "pid", "isolation", "python", "python_version", "memory_backstop", "running", "queued", "max_running", "max_queued", "profiles", "sessions", "max_sessions", "rejected", "jail_uid", "jail_gid", "notices", "memory_budget_bytes")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    PID_FIELD_NUMBER: _ClassVar[int]
    ISOLATION_FIELD_NUMBER: _ClassVar[int]
    PYTHON_FIELD_NUMBER: _ClassVar[int]
    PYTHON_VERSION_FIELD_NUMBER: _ClassVar[int]
    MEMORY_BACKSTOP_FIELD_NUMBER: _ClassVar[int]
    RUNNING_FIELD_NUMBER: _ClassVar[int]
    QUEUED_FIELD_NUMBER: _ClassVar[int]
    MAX_RUNNING_FIELD_NUMBER: _ClassVar[int]
    MAX_QUEUED_FIELD_NUMBER: _ClassVar[int]
    PROFILES_FIELD_NUMBER: _ClassVar[int]
    SESSIONS_FIELD_NUMBER: _ClassVar[int]
    MAX_SESSIONS_FIELD_NUMBER: _ClassVar[int]
    REJECTED_FIELD_NUMBER: _ClassVar[int]
    JAIL_UID_FIELD_NUMBER: _ClassVar[int]
    JAIL_GID_FIELD_NUMBER: _ClassVar[int]
    NOTICES_FIELD_NUMBER: _ClassVar[int]
    MEMORY_BUDGET_BYTES_FIELD_NUMBER: _ClassVar[int]
    version: str
    pid: int
    isolation: str
    python: str
    python_version: str
    memory_backstop: str
    running: int
    queued: int
    max_running: int
    max_queued: int
    profiles: _containers.RepeatedCompositeFieldContainer[ProfileStatus]
    sessions: int
    max_sessions: int
    rejected: _containers.RepeatedCompositeFieldContainer[RejectedRung]
    jail_uid: int
    jail_gid: int
    notices: _containers.RepeatedScalarFieldContainer[str]
    memory_budget_bytes: int
    def __init__(self, version: _Optional[str] = ..., pid: _Optional[int] = ..., isolation: _Optional[str] = ..., python: _Optional[str] = ..., python_version: _Optional[str] = ..., memory_backstop: _Optional[str] = ..., running: _Optional[int] = ..., queued: _Optional[int] = ..., max_running: _Optional[int] = ..., max_queued: _Optional[int] = ..., profiles: _Optional[_Iterable[_Union[ProfileStatus, _Mapping]]] = ..., sessions: _Optional[int] = ..., max_sessions: _Optional[int] = ..., rejected: _Optional[_Iterable[_Union[RejectedRung, _Mapping]]] = ..., jail_uid: _Optional[int] = ..., jail_gid: _Optional[int] = ..., notices: _Optional[_Iterable[str]] = ..., memory_budget_bytes: _Optional[int] = ...) -> None: ...

class RejectedRung(_message.Message):
    __slots__ = ("isolation", "reason")
    ISOLATION_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    isolation: str
    reason: str
    def __init__(self, isolation: _Optional[str] = ..., reason: _Optional[str] = ...) -> None: ...

class ListRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListResponse(_message.Message):
    __slots__ = ("runs",)
    RUNS_FIELD_NUMBER: _ClassVar[int]
    runs: _containers.RepeatedCompositeFieldContainer[LiveRun]
    def __init__(self, runs: _Optional[_Iterable[_Union[LiveRun, _Mapping]]] = ...) -> None: ...

class LiveRun(_message.Message):
    __slots__ = ("run_id", "uid", "profile", "state", "age_seconds", "memory_bytes")
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    UID_FIELD_NUMBER: _ClassVar[int]
    PROFILE_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    AGE_SECONDS_FIELD_NUMBER: _ClassVar[int]
    MEMORY_BYTES_FIELD_NUMBER: _ClassVar[int]
    run_id: str
    uid: int
    profile: str
    state: str
    age_seconds: float
    memory_bytes: int
    def __init__(self, run_id: _Optional[str] = ..., uid: _Optional[int] = ..., profile: _Optional[str] = ..., state: _Optional[str] = ..., age_seconds: _Optional[float] = ..., memory_bytes: _Optional[int] = ...) -> None: ...

class CancelRunRequest(_message.Message):
    __slots__ = ("run_id",)
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    run_id: str
    def __init__(self, run_id: _Optional[str] = ...) -> None: ...

class CancelRunResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ReloadRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ReloadResponse(_message.Message):
    __slots__ = ("needs_restart",)
    NEEDS_RESTART_FIELD_NUMBER: _ClassVar[int]
    needs_restart: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, needs_restart: _Optional[_Iterable[str]] = ...) -> None: ...

class ProfileStatus(_message.Message):
    __slots__ = ("name", "template_pid", "preloaded", "notices", "light_template_pid", "learned", "allows_processes")
    NAME_FIELD_NUMBER: _ClassVar[int]
    TEMPLATE_PID_FIELD_NUMBER: _ClassVar[int]
    PRELOADED_FIELD_NUMBER: _ClassVar[int]
    NOTICES_FIELD_NUMBER: _ClassVar[int]
    LIGHT_TEMPLATE_PID_FIELD_NUMBER: _ClassVar[int]
    LEARNED_FIELD_NUMBER: _ClassVar[int]
    ALLOWS_PROCESSES_FIELD_NUMBER: _ClassVar[int]
    name: str
    template_pid: int
    preloaded: _containers.RepeatedScalarFieldContainer[str]
    notices: _containers.RepeatedScalarFieldContainer[str]
    light_template_pid: int
    learned: _containers.RepeatedCompositeFieldContainer[LearnedTemplate]
    allows_processes: bool
    def __init__(self, name: _Optional[str] = ..., template_pid: _Optional[int] = ..., preloaded: _Optional[_Iterable[str]] = ..., notices: _Optional[_Iterable[str]] = ..., light_template_pid: _Optional[int] = ..., learned: _Optional[_Iterable[_Union[LearnedTemplate, _Mapping]]] = ..., allows_processes: bool = ...) -> None: ...

class LearnedTemplate(_message.Message):
    __slots__ = ("pid", "libraries", "memory_bytes")
    PID_FIELD_NUMBER: _ClassVar[int]
    LIBRARIES_FIELD_NUMBER: _ClassVar[int]
    MEMORY_BYTES_FIELD_NUMBER: _ClassVar[int]
    pid: int
    libraries: _containers.RepeatedScalarFieldContainer[str]
    memory_bytes: int
    def __init__(self, pid: _Optional[int] = ..., libraries: _Optional[_Iterable[str]] = ..., memory_bytes: _Optional[int] = ...) -> None: ...

class StopRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class StopResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class DiffRequest(_message.Message):
    __slots__ = ("old", "new", "options")
    OLD_FIELD_NUMBER: _ClassVar[int]
    NEW_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    old: File
    new: File
    options: DiffOptions
    def __init__(self, old: _Optional[_Union[File, _Mapping]] = ..., new: _Optional[_Union[File, _Mapping]] = ..., options: _Optional[_Union[DiffOptions, _Mapping]] = ...) -> None: ...

class MergeRequest(_message.Message):
    __slots__ = ("original", "edited", "only", "exclude", "options")
    ORIGINAL_FIELD_NUMBER: _ClassVar[int]
    EDITED_FIELD_NUMBER: _ClassVar[int]
    ONLY_FIELD_NUMBER: _ClassVar[int]
    EXCLUDE_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    original: File
    edited: File
    only: _containers.RepeatedScalarFieldContainer[str]
    exclude: _containers.RepeatedScalarFieldContainer[str]
    options: DiffOptions
    def __init__(self, original: _Optional[_Union[File, _Mapping]] = ..., edited: _Optional[_Union[File, _Mapping]] = ..., only: _Optional[_Iterable[str]] = ..., exclude: _Optional[_Iterable[str]] = ..., options: _Optional[_Union[DiffOptions, _Mapping]] = ...) -> None: ...

class MergeResponse(_message.Message):
    __slots__ = ("content", "diff")
    CONTENT_FIELD_NUMBER: _ClassVar[int]
    DIFF_FIELD_NUMBER: _ClassVar[int]
    content: bytes
    diff: Diff
    def __init__(self, content: _Optional[bytes] = ..., diff: _Optional[_Union[Diff, _Mapping]] = ...) -> None: ...

class DiffOptions(_message.Message):
    __slots__ = ("against", "old", "new")
    class AgainstEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    AGAINST_FIELD_NUMBER: _ClassVar[int]
    OLD_FIELD_NUMBER: _ClassVar[int]
    NEW_FIELD_NUMBER: _ClassVar[int]
    against: _containers.ScalarMap[str, str]
    old: Dialect
    new: Dialect
    def __init__(self, against: _Optional[_Mapping[str, str]] = ..., old: _Optional[_Union[Dialect, _Mapping]] = ..., new: _Optional[_Union[Dialect, _Mapping]] = ...) -> None: ...

class Dialect(_message.Message):
    __slots__ = ("delimiter", "encoding", "decimal")
    DELIMITER_FIELD_NUMBER: _ClassVar[int]
    ENCODING_FIELD_NUMBER: _ClassVar[int]
    DECIMAL_FIELD_NUMBER: _ClassVar[int]
    delimiter: str
    encoding: str
    decimal: str
    def __init__(self, delimiter: _Optional[str] = ..., encoding: _Optional[str] = ..., decimal: _Optional[str] = ...) -> None: ...

class Diff(_message.Message):
    __slots__ = ("old", "new", "same", "overview", "summary", "warnings", "results", "results_changed", "new_errors", "uncalculated", "column_sums", "notes", "not_compared", "sheets", "lines", "truncated", "error", "paired_by", "merge")
    OLD_FIELD_NUMBER: _ClassVar[int]
    NEW_FIELD_NUMBER: _ClassVar[int]
    SAME_FIELD_NUMBER: _ClassVar[int]
    OVERVIEW_FIELD_NUMBER: _ClassVar[int]
    SUMMARY_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    RESULTS_CHANGED_FIELD_NUMBER: _ClassVar[int]
    NEW_ERRORS_FIELD_NUMBER: _ClassVar[int]
    UNCALCULATED_FIELD_NUMBER: _ClassVar[int]
    COLUMN_SUMS_FIELD_NUMBER: _ClassVar[int]
    NOTES_FIELD_NUMBER: _ClassVar[int]
    NOT_COMPARED_FIELD_NUMBER: _ClassVar[int]
    SHEETS_FIELD_NUMBER: _ClassVar[int]
    LINES_FIELD_NUMBER: _ClassVar[int]
    TRUNCATED_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    PAIRED_BY_FIELD_NUMBER: _ClassVar[int]
    MERGE_FIELD_NUMBER: _ClassVar[int]
    old: DiffFile
    new: DiffFile
    same: bool
    overview: _containers.RepeatedScalarFieldContainer[str]
    summary: DiffSummary
    warnings: _containers.RepeatedCompositeFieldContainer[DiffWarning]
    results: _containers.RepeatedCompositeFieldContainer[FormulaResult]
    results_changed: int
    new_errors: int
    uncalculated: _containers.RepeatedCompositeFieldContainer[Uncalculated]
    column_sums: _containers.RepeatedCompositeFieldContainer[ColumnSum]
    notes: _containers.RepeatedScalarFieldContainer[str]
    not_compared: _containers.RepeatedScalarFieldContainer[str]
    sheets: _containers.RepeatedCompositeFieldContainer[SheetDiff]
    lines: _containers.RepeatedCompositeFieldContainer[LineChange]
    truncated: bool
    error: str
    paired_by: str
    merge: MergeReport
    def __init__(self, old: _Optional[_Union[DiffFile, _Mapping]] = ..., new: _Optional[_Union[DiffFile, _Mapping]] = ..., same: bool = ..., overview: _Optional[_Iterable[str]] = ..., summary: _Optional[_Union[DiffSummary, _Mapping]] = ..., warnings: _Optional[_Iterable[_Union[DiffWarning, _Mapping]]] = ..., results: _Optional[_Iterable[_Union[FormulaResult, _Mapping]]] = ..., results_changed: _Optional[int] = ..., new_errors: _Optional[int] = ..., uncalculated: _Optional[_Iterable[_Union[Uncalculated, _Mapping]]] = ..., column_sums: _Optional[_Iterable[_Union[ColumnSum, _Mapping]]] = ..., notes: _Optional[_Iterable[str]] = ..., not_compared: _Optional[_Iterable[str]] = ..., sheets: _Optional[_Iterable[_Union[SheetDiff, _Mapping]]] = ..., lines: _Optional[_Iterable[_Union[LineChange, _Mapping]]] = ..., truncated: bool = ..., error: _Optional[str] = ..., paired_by: _Optional[str] = ..., merge: _Optional[_Union[MergeReport, _Mapping]] = ...) -> None: ...

class MergeReport(_message.Message):
    __slots__ = ("merged", "reason", "summary", "notes", "groups")
    MERGED_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    SUMMARY_FIELD_NUMBER: _ClassVar[int]
    NOTES_FIELD_NUMBER: _ClassVar[int]
    GROUPS_FIELD_NUMBER: _ClassVar[int]
    merged: bool
    reason: str
    summary: str
    notes: _containers.RepeatedScalarFieldContainer[str]
    groups: _containers.RepeatedCompositeFieldContainer[ChangeGroup]
    def __init__(self, merged: bool = ..., reason: _Optional[str] = ..., summary: _Optional[str] = ..., notes: _Optional[_Iterable[str]] = ..., groups: _Optional[_Iterable[_Union[ChangeGroup, _Mapping]]] = ...) -> None: ...

class ChangeGroup(_message.Message):
    __slots__ = ("id", "description", "left_out")
    ID_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    LEFT_OUT_FIELD_NUMBER: _ClassVar[int]
    id: str
    description: str
    left_out: bool
    def __init__(self, id: _Optional[str] = ..., description: _Optional[str] = ..., left_out: bool = ...) -> None: ...

class FormulaResult(_message.Message):
    __slots__ = ("sheet", "cell", "old", "new")
    SHEET_FIELD_NUMBER: _ClassVar[int]
    CELL_FIELD_NUMBER: _ClassVar[int]
    OLD_FIELD_NUMBER: _ClassVar[int]
    NEW_FIELD_NUMBER: _ClassVar[int]
    sheet: str
    cell: str
    old: str
    new: str
    def __init__(self, sheet: _Optional[str] = ..., cell: _Optional[str] = ..., old: _Optional[str] = ..., new: _Optional[str] = ...) -> None: ...

class Uncalculated(_message.Message):
    __slots__ = ("reason", "count", "cells")
    REASON_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    CELLS_FIELD_NUMBER: _ClassVar[int]
    reason: str
    count: int
    cells: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, reason: _Optional[str] = ..., count: _Optional[int] = ..., cells: _Optional[_Iterable[str]] = ...) -> None: ...

class ColumnSum(_message.Message):
    __slots__ = ("sheet", "column", "header", "old", "new", "not_numbers")
    SHEET_FIELD_NUMBER: _ClassVar[int]
    COLUMN_FIELD_NUMBER: _ClassVar[int]
    HEADER_FIELD_NUMBER: _ClassVar[int]
    OLD_FIELD_NUMBER: _ClassVar[int]
    NEW_FIELD_NUMBER: _ClassVar[int]
    NOT_NUMBERS_FIELD_NUMBER: _ClassVar[int]
    sheet: str
    column: str
    header: str
    old: str
    new: str
    not_numbers: int
    def __init__(self, sheet: _Optional[str] = ..., column: _Optional[str] = ..., header: _Optional[str] = ..., old: _Optional[str] = ..., new: _Optional[str] = ..., not_numbers: _Optional[int] = ...) -> None: ...

class Split(_message.Message):
    __slots__ = ("input", "rows", "files", "rows_missing", "missing", "rows_repeated")
    INPUT_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    FILES_FIELD_NUMBER: _ClassVar[int]
    ROWS_MISSING_FIELD_NUMBER: _ClassVar[int]
    MISSING_FIELD_NUMBER: _ClassVar[int]
    ROWS_REPEATED_FIELD_NUMBER: _ClassVar[int]
    input: str
    rows: int
    files: _containers.RepeatedCompositeFieldContainer[SplitFile]
    rows_missing: int
    missing: _containers.RepeatedScalarFieldContainer[int]
    rows_repeated: int
    def __init__(self, input: _Optional[str] = ..., rows: _Optional[int] = ..., files: _Optional[_Iterable[_Union[SplitFile, _Mapping]]] = ..., rows_missing: _Optional[int] = ..., missing: _Optional[_Iterable[int]] = ..., rows_repeated: _Optional[int] = ...) -> None: ...

class SplitFile(_message.Message):
    __slots__ = ("name", "rows", "rows_new")
    NAME_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    ROWS_NEW_FIELD_NUMBER: _ClassVar[int]
    name: str
    rows: int
    rows_new: int
    def __init__(self, name: _Optional[str] = ..., rows: _Optional[int] = ..., rows_new: _Optional[int] = ...) -> None: ...

class DiffFile(_message.Message):
    __slots__ = ("name", "format", "dialect", "size", "sha256")
    NAME_FIELD_NUMBER: _ClassVar[int]
    FORMAT_FIELD_NUMBER: _ClassVar[int]
    DIALECT_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    SHA256_FIELD_NUMBER: _ClassVar[int]
    name: str
    format: str
    dialect: str
    size: int
    sha256: str
    def __init__(self, name: _Optional[str] = ..., format: _Optional[str] = ..., dialect: _Optional[str] = ..., size: _Optional[int] = ..., sha256: _Optional[str] = ...) -> None: ...

class DiffSummary(_message.Message):
    __slots__ = ("cells_changed", "rows_added", "rows_removed", "rows_moved", "columns_added", "columns_removed", "columns_moved", "formats_changed", "formulas_adjusted", "sheets_added", "sheets_removed", "sheets_renamed", "lines_added", "lines_removed")
    CELLS_CHANGED_FIELD_NUMBER: _ClassVar[int]
    ROWS_ADDED_FIELD_NUMBER: _ClassVar[int]
    ROWS_REMOVED_FIELD_NUMBER: _ClassVar[int]
    ROWS_MOVED_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_ADDED_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_REMOVED_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_MOVED_FIELD_NUMBER: _ClassVar[int]
    FORMATS_CHANGED_FIELD_NUMBER: _ClassVar[int]
    FORMULAS_ADJUSTED_FIELD_NUMBER: _ClassVar[int]
    SHEETS_ADDED_FIELD_NUMBER: _ClassVar[int]
    SHEETS_REMOVED_FIELD_NUMBER: _ClassVar[int]
    SHEETS_RENAMED_FIELD_NUMBER: _ClassVar[int]
    LINES_ADDED_FIELD_NUMBER: _ClassVar[int]
    LINES_REMOVED_FIELD_NUMBER: _ClassVar[int]
    cells_changed: int
    rows_added: int
    rows_removed: int
    rows_moved: int
    columns_added: int
    columns_removed: int
    columns_moved: int
    formats_changed: int
    formulas_adjusted: int
    sheets_added: int
    sheets_removed: int
    sheets_renamed: int
    lines_added: int
    lines_removed: int
    def __init__(self, cells_changed: _Optional[int] = ..., rows_added: _Optional[int] = ..., rows_removed: _Optional[int] = ..., rows_moved: _Optional[int] = ..., columns_added: _Optional[int] = ..., columns_removed: _Optional[int] = ..., columns_moved: _Optional[int] = ..., formats_changed: _Optional[int] = ..., formulas_adjusted: _Optional[int] = ..., sheets_added: _Optional[int] = ..., sheets_removed: _Optional[int] = ..., sheets_renamed: _Optional[int] = ..., lines_added: _Optional[int] = ..., lines_removed: _Optional[int] = ...) -> None: ...

class DiffWarning(_message.Message):
    __slots__ = ("kind", "message", "sheet", "count", "cells")
    KIND_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    SHEET_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    CELLS_FIELD_NUMBER: _ClassVar[int]
    kind: str
    message: str
    sheet: str
    count: int
    cells: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, kind: _Optional[str] = ..., message: _Optional[str] = ..., sheet: _Optional[str] = ..., count: _Optional[int] = ..., cells: _Optional[_Iterable[str]] = ...) -> None: ...

class SheetDiff(_message.Message):
    __slots__ = ("name", "old_name", "change", "notes", "rows_added", "rows_removed", "columns", "rows", "moves", "edits")
    NAME_FIELD_NUMBER: _ClassVar[int]
    OLD_NAME_FIELD_NUMBER: _ClassVar[int]
    CHANGE_FIELD_NUMBER: _ClassVar[int]
    NOTES_FIELD_NUMBER: _ClassVar[int]
    ROWS_ADDED_FIELD_NUMBER: _ClassVar[int]
    ROWS_REMOVED_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    MOVES_FIELD_NUMBER: _ClassVar[int]
    EDITS_FIELD_NUMBER: _ClassVar[int]
    name: str
    old_name: str
    change: str
    notes: _containers.RepeatedScalarFieldContainer[str]
    rows_added: int
    rows_removed: int
    columns: _containers.RepeatedCompositeFieldContainer[ColumnChange]
    rows: _containers.RepeatedCompositeFieldContainer[RowChange]
    moves: _containers.RepeatedCompositeFieldContainer[RowMove]
    edits: _containers.RepeatedCompositeFieldContainer[EditGroup]
    def __init__(self, name: _Optional[str] = ..., old_name: _Optional[str] = ..., change: _Optional[str] = ..., notes: _Optional[_Iterable[str]] = ..., rows_added: _Optional[int] = ..., rows_removed: _Optional[int] = ..., columns: _Optional[_Iterable[_Union[ColumnChange, _Mapping]]] = ..., rows: _Optional[_Iterable[_Union[RowChange, _Mapping]]] = ..., moves: _Optional[_Iterable[_Union[RowMove, _Mapping]]] = ..., edits: _Optional[_Iterable[_Union[EditGroup, _Mapping]]] = ...) -> None: ...

class ColumnChange(_message.Message):
    __slots__ = ("change", "old", "new", "count", "header", "cell_count", "cells", "id")
    CHANGE_FIELD_NUMBER: _ClassVar[int]
    OLD_FIELD_NUMBER: _ClassVar[int]
    NEW_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    HEADER_FIELD_NUMBER: _ClassVar[int]
    CELL_COUNT_FIELD_NUMBER: _ClassVar[int]
    CELLS_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    change: str
    old: str
    new: str
    count: int
    header: str
    cell_count: int
    cells: _containers.RepeatedCompositeFieldContainer[Cell]
    id: str
    def __init__(self, change: _Optional[str] = ..., old: _Optional[str] = ..., new: _Optional[str] = ..., count: _Optional[int] = ..., header: _Optional[str] = ..., cell_count: _Optional[int] = ..., cells: _Optional[_Iterable[_Union[Cell, _Mapping]]] = ..., id: _Optional[str] = ...) -> None: ...

class RowChange(_message.Message):
    __slots__ = ("change", "row", "count", "cells", "id")
    CHANGE_FIELD_NUMBER: _ClassVar[int]
    ROW_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    CELLS_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    change: str
    row: int
    count: int
    cells: _containers.RepeatedCompositeFieldContainer[Cell]
    id: str
    def __init__(self, change: _Optional[str] = ..., row: _Optional[int] = ..., count: _Optional[int] = ..., cells: _Optional[_Iterable[_Union[Cell, _Mapping]]] = ..., id: _Optional[str] = ...) -> None: ...

class RowMove(_message.Message):
    __slots__ = ("old", "new", "count")
    OLD_FIELD_NUMBER: _ClassVar[int]
    NEW_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    old: int
    new: int
    count: int
    def __init__(self, old: _Optional[int] = ..., new: _Optional[int] = ..., count: _Optional[int] = ...) -> None: ...

class EditGroup(_message.Message):
    __slots__ = ("column", "header", "kind", "description", "count", "odd", "cells", "id")
    COLUMN_FIELD_NUMBER: _ClassVar[int]
    HEADER_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    ODD_FIELD_NUMBER: _ClassVar[int]
    CELLS_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    column: str
    header: str
    kind: str
    description: str
    count: int
    odd: bool
    cells: _containers.RepeatedCompositeFieldContainer[CellChange]
    id: str
    def __init__(self, column: _Optional[str] = ..., header: _Optional[str] = ..., kind: _Optional[str] = ..., description: _Optional[str] = ..., count: _Optional[int] = ..., odd: bool = ..., cells: _Optional[_Iterable[_Union[CellChange, _Mapping]]] = ..., id: _Optional[str] = ...) -> None: ...

class CellChange(_message.Message):
    __slots__ = ("old", "new")
    OLD_FIELD_NUMBER: _ClassVar[int]
    NEW_FIELD_NUMBER: _ClassVar[int]
    old: Cell
    new: Cell
    def __init__(self, old: _Optional[_Union[Cell, _Mapping]] = ..., new: _Optional[_Union[Cell, _Mapping]] = ...) -> None: ...

class Cell(_message.Message):
    __slots__ = ("address", "type", "value", "formula", "format")
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    FORMULA_FIELD_NUMBER: _ClassVar[int]
    FORMAT_FIELD_NUMBER: _ClassVar[int]
    address: str
    type: str
    value: str
    formula: str
    format: str
    def __init__(self, address: _Optional[str] = ..., type: _Optional[str] = ..., value: _Optional[str] = ..., formula: _Optional[str] = ..., format: _Optional[str] = ...) -> None: ...

class LineChange(_message.Message):
    __slots__ = ("change", "old", "new", "text")
    CHANGE_FIELD_NUMBER: _ClassVar[int]
    OLD_FIELD_NUMBER: _ClassVar[int]
    NEW_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    change: str
    old: int
    new: int
    text: str
    def __init__(self, change: _Optional[str] = ..., old: _Optional[int] = ..., new: _Optional[int] = ..., text: _Optional[str] = ...) -> None: ...
