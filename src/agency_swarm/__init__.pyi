# The public names. `__init__.py` reads this file, and imports each when it is first used.
# ruff: noqa: E501
# pyright: reportPrivateImportUsage=false

from .abilities import Ability as Ability, Conversation as Conversation
from .agency import Agency as Agency
from .agent import Agent as Agent
from .context import AgencyContext as AgencyContext, MasterContext as MasterContext
from .decisions import (
    DecisionModel as DecisionModel,
    DecisionRouter as DecisionRouter,
    decision_guardrail as decision_guardrail,
    get_decision_models as get_decision_models,
)
from .durable.cron import CronJob as CronJob, CronJobExecutionError as CronJobExecutionError
from .durable.handle import RunHandle as RunHandle
from .exceptions import (
    AgentLLMError as AgentLLMError,
    DefinitionChangedError as DefinitionChangedError,
    FileSyncError as FileSyncError,
    IdempotencyConflictError as IdempotencyConflictError,
    IncompatibleChatHistoryError as IncompatibleChatHistoryError,
    LimitExceeded as LimitExceeded,
    MemberTimeout as MemberTimeout,
    PersistenceError as PersistenceError,
    RunError as RunError,
    StaleStateError as StaleStateError,
)
from .integrations.fastapi import run_fastapi as run_fastapi
from .integrations.mcp_server import MCPDeployer as MCPDeployer, run_mcp as run_mcp
from .integrations.realtime import run_realtime as run_realtime
from .loading import (
    AgentLoader as AgentLoader,
    class_init_to_pydantic_model as class_init_to_pydantic_model,
)
from .mcp import (
    MCPConnection as MCPConnection,
    MCPConnectionError as MCPConnectionError,
    MCPManager as MCPManager,
    MCPServerOAuth as MCPServerOAuth,
    enable_hosted_mcp_tool_oauth as enable_hosted_mcp_tool_oauth,
)
from .models.litellm import LitellmModel as LitellmModel
from .records import (
    Approval as Approval,
    DecisionRecord as DecisionRecord,
    RunRecord as RunRecord,
    Step as Step,
    ThreadInfo as ThreadInfo,
)
from .reminders import (
    AfterEveryUserMessage as AfterEveryUserMessage,
    EveryNToolCalls as EveryNToolCalls,
    SystemReminder as SystemReminder,
)
from .resuming import (
    run_state_from_json as run_state_from_json,
    run_state_to_json as run_state_to_json,
)
from .run.limits import Limits as Limits, UnpricedModelError as UnpricedModelError
from .run.result import AgencyResult as AgencyResult
from .run.runnable import ApprovalRequired as ApprovalRequired
from .run.runner import Runner as Runner
from .run.state import RunState as RunState
from .run.stream import StreamingRunResponse as StreamingRunResponse
from .sdk_names import (
    AgentHooks as AgentHooks,
    AgentOutputSchemaBase as AgentOutputSchemaBase,
    AgentsException as AgentsException,
    AgentToolInvocation as AgentToolInvocation,
    AsyncComputer as AsyncComputer,
    Body as Body,
    CodeInterpreter as CodeInterpreter,
    CodeInterpreterContainer as CodeInterpreterContainer,
    CodeInterpreterContainerCodeInterpreterToolAuto as CodeInterpreterContainerCodeInterpreterToolAuto,
    CodeInterpreterTool as CodeInterpreterTool,
    Computer as Computer,
    ComputerTool as ComputerTool,
    CustomTool as CustomTool,
    DynamicPromptFunction as DynamicPromptFunction,
    FileSearchTool as FileSearchTool,
    FunctionTool as FunctionTool,
    FunctionToolResult as FunctionToolResult,
    GenerateDynamicPromptData as GenerateDynamicPromptData,
    GuardrailFunctionOutput as GuardrailFunctionOutput,
    Headers as Headers,
    HostedMCPTool as HostedMCPTool,
    ImageGeneration as ImageGeneration,
    ImageGenerationInputImageMask as ImageGenerationInputImageMask,
    ImageGenerationTool as ImageGenerationTool,
    InputGuardrailTripwireTriggered as InputGuardrailTripwireTriggered,
    LocalShellTool as LocalShellTool,
    Mcp as Mcp,
    McpAllowedTools as McpAllowedTools,
    McpRequireApproval as McpRequireApproval,
    MCPToolChoice as MCPToolChoice,
    Model as Model,
    ModelProvider as ModelProvider,
    ModelSettings as ModelSettings,
    ModelTracing as ModelTracing,
    OpenAIChatCompletionsModel as OpenAIChatCompletionsModel,
    OpenAIResponsesModel as OpenAIResponsesModel,
    OutputGuardrailTripwireTriggered as OutputGuardrailTripwireTriggered,
    Query as Query,
    Reasoning as Reasoning,
    ResponseIncludable as ResponseIncludable,
    RunConfig as RunConfig,
    RunContextWrapper as RunContextWrapper,
    RunHooks as RunHooks,
    RunResult as RunResult,
    RunResultStreaming as RunResultStreaming,
    SDKAgent as SDKAgent,
    SDKHandoff as SDKHandoff,
    StopAtTools as StopAtTools,
    Tool as Tool,
    ToolChoice as ToolChoice,
    ToolOrigin as ToolOrigin,
    ToolOriginType as ToolOriginType,
    ToolOutputFileContent as ToolOutputFileContent,
    ToolOutputFileContentDict as ToolOutputFileContentDict,
    ToolOutputImage as ToolOutputImage,
    ToolOutputImageDict as ToolOutputImageDict,
    ToolOutputText as ToolOutputText,
    ToolOutputTextDict as ToolOutputTextDict,
    ToolSearchTool as ToolSearchTool,
    ToolsToFinalOutputFunction as ToolsToFinalOutputFunction,
    ToolsToFinalOutputResult as ToolsToFinalOutputResult,
    TResponseInputItem as TResponseInputItem,
    WebSearchTool as WebSearchTool,
    input_guardrail as input_guardrail,
    output_guardrail as output_guardrail,
    set_tracing_disabled as set_tracing_disabled,
    tool_namespace as tool_namespace,
    trace as trace,
)
from .store import PersistenceHooks as PersistenceHooks, ThreadManager as ThreadManager
from .swarms import (
    AgentRearrange as AgentRearrange,
    Answers as Answers,
    AuctionSwarm as AuctionSwarm,
    AutoAgentBuilder as AutoAgentBuilder,
    AutoSwarmBuilder as AutoSwarmBuilder,
    ConcurrentWorkflow as ConcurrentWorkflow,
    Failure as Failure,
    GraphWorkflow as GraphWorkflow,
    GroupChat as GroupChat,
    HeavySwarm as HeavySwarm,
    HierarchicalSwarm as HierarchicalSwarm,
    MajorityVoting as MajorityVoting,
    MixtureOfAgents as MixtureOfAgents,
    PlannerWorkerSwarm as PlannerWorkerSwarm,
    SequentialWorkflow as SequentialWorkflow,
    Stage as Stage,
    Structure as Structure,
    SwarmRouter as SwarmRouter,
    SwarmRouterRunError as SwarmRouterRunError,
    TreeOfThoughts as TreeOfThoughts,
    as_agent as as_agent,
)
from .telemetry import (
    ContextThreadPoolExecutor as ContextThreadPoolExecutor,
    capture_init as capture_init,
    trace_run as trace_run,
)
from .thread import Thread as Thread
from .tools import (
    BaseTool as BaseTool,
    Handoff as Handoff,
    IPythonInterpreter as IPythonInterpreter,
    LoadFileAttachment as LoadFileAttachment,
    PersistentShellTool as PersistentShellTool,
    PresentFiles as PresentFiles,
    SendMessage as SendMessage,
    ToolFactory as ToolFactory,
    function_tool as function_tool,
    tool_output_file_from_file_id as tool_output_file_from_file_id,
    tool_output_file_from_path as tool_output_file_from_path,
    tool_output_file_from_url as tool_output_file_from_url,
    tool_output_image_from_file_id as tool_output_image_from_file_id,
    tool_output_image_from_path as tool_output_image_from_path,
)
