"""Gemini's generateContent and countTokens."""

import re
from typing import override

from purrallel.gateway.allowlist.rules import (
    REMOTE_URL,
    REMOVAL_NOTICE,
    Fields,
    ListOf,
    Required,
    require_web,
)


class _CamelCaseFields(Fields):
    """The API also accepts each name in snake_case. The rest of the gateway sees camelCase only."""

    @override
    def normalize_name(self, name: str) -> str:
        return re.sub("_(.)", lambda match: match[1].upper(), name)


_MEDIA_FIELDS = (
    "mediaResolution mediaProcessing videoMetadata audioMetadata imageMetadata documentMetadata "
    "spreadsheetMetadata"
)
_INLINE_DATA = _CamelCaseFields("mimeType data displayName")
_FUNCTION_RESPONSE = _CamelCaseFields(
    "id name response willContinue scheduling",
    parts=_CamelCaseFields(_MEDIA_FIELDS, inlineData=_INLINE_DATA, fileData=Required(REMOTE_URL)),
)
_HOSTED_TOOL_PART = Required(require_web("a call to a provider's tool"))
_PART = _CamelCaseFields(
    f"{_MEDIA_FIELDS} text thought thoughtSignature functionCall partMetadata",
    inlineData=_INLINE_DATA,
    fileData=Required(REMOTE_URL),
    functionResponse=_FUNCTION_RESPONSE,
    executableCode=_HOSTED_TOOL_PART,
    codeExecutionResult=_HOSTED_TOOL_PART,
    toolCall=_HOSTED_TOOL_PART,
    toolResponse=_HOSTED_TOOL_PART,
)
_CONTENT = _CamelCaseFields("role", parts=Required(ListOf(_PART, {"text": REMOVAL_NOTICE})))
_WEB_TOOLS = (
    "googleSearch googleSearchRetrieval googleMaps urlContext codeExecution fileSearch retrieval "
    "mcpServers enterpriseWebSearch parallelAiSearch exaAiSearch"
)

GENERATE = _CamelCaseFields(
    "model safetySettings labels serviceTier store",
    contents=_CONTENT,
    systemInstruction=_CONTENT,
    tools=_CamelCaseFields(
        "functionDeclarations computerUse",
        **{name: require_web(f"the provider's tool {name}") for name in _WEB_TOOLS.split()},
    ),
    toolConfig=_CamelCaseFields(
        "functionCallingConfig retrievalConfig includeServerSideToolInvocations"
    ),
    generationConfig=_CamelCaseFields(
        "maxOutputTokens candidateCount temperature topK topP seed stopSequences thinkingConfig "
        "frequencyPenalty presencePenalty logprobs responseLogprobs responseMimeType "
        "responseSchema responseJsonSchema responseFormat responseModalities mediaResolution"
    ),
    # A cache can hold hosted tools and files that the gateway cannot see.
    cachedContent=Required(require_web("content cached with the provider")),
)
TOKEN_COUNT = _CamelCaseFields(contents=_CONTENT, generateContentRequest=Required(GENERATE))
