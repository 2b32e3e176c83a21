CREATE TABLE public.agency_events (
    run_id text NOT NULL,
    last integer NOT NULL,
    lines text NOT NULL
);
CREATE TABLE public.agency_items (
    thread bigint NOT NULL,
    "position" integer NOT NULL,
    conversation text NOT NULL,
    item text NOT NULL
);
CREATE TABLE public.agency_runs (
    run_id text NOT NULL,
    thread bigint NOT NULL,
    agent text NOT NULL,
    status text NOT NULL,
    created_at double precision NOT NULL,
    final_output text,
    error text,
    sequel text,
    lease text,
    durable boolean NOT NULL,
    dispatched boolean DEFAULT false NOT NULL,
    cancel boolean DEFAULT false NOT NULL
);
CREATE TABLE public.agency_steps (
    run_id text NOT NULL,
    number integer NOT NULL,
    kind text NOT NULL,
    agent text NOT NULL,
    at double precision NOT NULL,
    first integer,
    last integer,
    data text NOT NULL,
    model text,
    request_count integer,
    input_tokens integer,
    cached_tokens integer,
    cache_write_tokens integer,
    output_tokens integer,
    reasoning_tokens integer,
    total_tokens integer,
    total_cost double precision
);
CREATE TABLE public.agency_threads (
    key bigint NOT NULL,
    user_id text NOT NULL,
    thread_id text NOT NULL,
    listed boolean NOT NULL,
    title text,
    length integer DEFAULT 0 NOT NULL,
    updated_at double precision DEFAULT '0'::double precision NOT NULL,
    state text DEFAULT '{}'::text NOT NULL,
    lease text,
    lease_until double precision
);
CREATE SEQUENCE public.agency_threads_key_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.agency_threads_key_seq OWNED BY public.agency_threads.key;
CREATE TABLE public.agency_version (
    version integer NOT NULL
);
ALTER TABLE ONLY public.agency_threads ALTER COLUMN key SET DEFAULT nextval('public.agency_threads_key_seq'::regclass);
INSERT INTO public.agency_items VALUES (1, 0, '', '{"type":"message","role":"user","content":"Hello","agent":"Triage","callerAgent":null,"agent_run_id":"agent_run_4809be0c7ce34720bbc12ea1d33b5c0a","run_trace_id":"trace_cbe9b264656b442c8b16d47a1ae96936","history_protocol":"responses","timestamp":1799420493921956}');
INSERT INTO public.agency_items VALUES (1, 1, '', '{"id":"msg_ba8d4b08e16ec44f","content":[{"annotations":[],"text":"Done.","type":"output_text"}],"role":"assistant","status":"completed","type":"message","agent":"Triage","callerAgent":null,"agent_run_id":"agent_run_4809be0c7ce34720bbc12ea1d33b5c0a","run_trace_id":"trace_cbe9b264656b442c8b16d47a1ae96936","history_protocol":"responses","timestamp":1799420493993070}');
INSERT INTO public.agency_items VALUES (1, 2, '', '{"type":"message","role":"user","content":"Break it","agent":"Triage","callerAgent":null,"agent_run_id":"agent_run_3168ea7183b44b3e8f95271fae19d991","run_trace_id":"trace_cbe9b264656b442c8b16d47a1ae96936","history_protocol":"responses","timestamp":1799420494005700}');
INSERT INTO public.agency_items VALUES (1, 3, '', '{"arguments":"{\"recipient_agent\": \"Billing\", \"message\": \"Break.\", \"additional_instructions\": \"\"}","call_id":"call_63776c82bed987f4","name":"send_message","type":"function_call","id":"fc_09343e673b6008ab","status":"completed","agent":"Triage","callerAgent":null,"agent_run_id":"agent_run_3168ea7183b44b3e8f95271fae19d991","run_trace_id":"trace_cbe9b264656b442c8b16d47a1ae96936","history_protocol":"responses","timestamp":1799420494024797}');
INSERT INTO public.agency_items VALUES (1, 4, '["Billing", "Triage"]', '{"type":"message","role":"user","content":"Break.","agent":"Billing","callerAgent":"Triage","agent_run_id":"agent_run_a4b7f0bcf83744199398013a7bf01626","parent_run_id":"call_63776c82bed987f4","run_trace_id":"trace_cbe9b264656b442c8b16d47a1ae96936","history_protocol":"responses","timestamp":1799420494032689}');
INSERT INTO public.agency_items VALUES (1, 5, '', '{"call_id":"call_63776c82bed987f4","output":"Error: Billing could not answer. The model call for Billing failed: Error code: 401 - role billing_rw is locked","type":"function_call_output","agent":"Triage","callerAgent":null,"agent_run_id":"agent_run_3168ea7183b44b3e8f95271fae19d991","run_trace_id":"trace_cbe9b264656b442c8b16d47a1ae96936","history_protocol":"responses","timestamp":1799420494087734}');
INSERT INTO public.agency_items VALUES (1, 6, '', '{"id":"msg_1f6cac547107509e","content":[{"annotations":[],"text":"Done.","type":"output_text"}],"role":"assistant","status":"completed","type":"message","agent":"Triage","callerAgent":null,"agent_run_id":"agent_run_3168ea7183b44b3e8f95271fae19d991","run_trace_id":"trace_cbe9b264656b442c8b16d47a1ae96936","history_protocol":"responses","timestamp":1799420494103310}');
INSERT INTO public.agency_items VALUES (1, 7, '', '{"type":"message","role":"user","content":"My password is hunter2","agent":"Triage","callerAgent":null,"agent_run_id":"agent_run_54adb5215ba9467c9a62cb0fef6fc690","run_trace_id":"trace_cbe9b264656b442c8b16d47a1ae96936","history_protocol":"responses","timestamp":1799420494124285}');
INSERT INTO public.agency_items VALUES (1, 8, '', '{"type":"message","role":"assistant","content":"Do not send credentials.","message_origin":"input_guardrail_message","agent":"Triage","callerAgent":null,"agent_run_id":"agent_run_54adb5215ba9467c9a62cb0fef6fc690","run_trace_id":"trace_cbe9b264656b442c8b16d47a1ae96936","history_protocol":"responses","timestamp":1799420494128186}');
INSERT INTO public.agency_items VALUES (5, 0, '', '{"type":"message","role":"user","content":"Refund order 7","agent":"Triage","callerAgent":null,"agent_run_id":"agent_run_669fb2961033427aae3ababc96c2e37a","run_trace_id":"trace_61300a41dfe54475aea34d2aee22c889","history_protocol":"responses","timestamp":1799420494152164}');
INSERT INTO public.agency_items VALUES (5, 1, '', '{"arguments":"{\"recipient_agent\": \"Billing\", \"message\": \"Refund 90.\", \"additional_instructions\": \"\"}","call_id":"call_da16f4ec5d6338a7","name":"send_message","type":"function_call","id":"fc_2c968de63c9ee425","status":"completed","agent":"Triage","callerAgent":null,"agent_run_id":"agent_run_669fb2961033427aae3ababc96c2e37a","run_trace_id":"trace_61300a41dfe54475aea34d2aee22c889","history_protocol":"responses","timestamp":1799420494162094}');
INSERT INTO public.agency_items VALUES (5, 2, '["Billing", "Triage"]', '{"type":"message","role":"user","content":"Refund 90.","agent":"Billing","callerAgent":"Triage","agent_run_id":"agent_run_6ebf147bcaeb4fa68b2ea7b985a7944a","parent_run_id":"call_da16f4ec5d6338a7","run_trace_id":"trace_61300a41dfe54475aea34d2aee22c889","history_protocol":"responses","timestamp":1799420494167614}');
INSERT INTO public.agency_items VALUES (5, 3, '["Billing", "Triage"]', '{"arguments":"{\"amount\": 90}","call_id":"call_29e4b0f94f86854c","name":"refund","type":"function_call","id":"fc_30990ab213181aed","status":"completed","agent":"Billing","callerAgent":"Triage","agent_run_id":"agent_run_6ebf147bcaeb4fa68b2ea7b985a7944a","parent_run_id":"call_da16f4ec5d6338a7","run_trace_id":"trace_61300a41dfe54475aea34d2aee22c889","history_protocol":"responses","timestamp":1799420494174667}');
INSERT INTO public.agency_items VALUES (5, 4, '["Billing", "Triage"]', '{"call_id":"call_29e4b0f94f86854c","output":"Tool execution was not approved.","type":"function_call_output","agent":"Billing","callerAgent":"Triage","agent_run_id":"agent_run_6ebf147bcaeb4fa68b2ea7b985a7944a","parent_run_id":"call_da16f4ec5d6338a7","run_trace_id":"trace_61300a41dfe54475aea34d2aee22c889","history_protocol":"responses","timestamp":1799420494280085}');
INSERT INTO public.agency_items VALUES (5, 5, '["Billing", "Triage"]', '{"id":"msg_552e533a79ed5ad3","content":[{"annotations":[],"text":"Done.","type":"output_text"}],"role":"assistant","status":"completed","type":"message","agent":"Billing","callerAgent":"Triage","agent_run_id":"agent_run_6ebf147bcaeb4fa68b2ea7b985a7944a","parent_run_id":"call_da16f4ec5d6338a7","run_trace_id":"trace_61300a41dfe54475aea34d2aee22c889","history_protocol":"responses","timestamp":1799420494291158}');
INSERT INTO public.agency_items VALUES (5, 6, '', '{"call_id":"call_da16f4ec5d6338a7","output":"Done.","type":"function_call_output","agent":"Triage","callerAgent":null,"agent_run_id":"agent_run_669fb2961033427aae3ababc96c2e37a","run_trace_id":"trace_61300a41dfe54475aea34d2aee22c889","history_protocol":"responses","timestamp":1799420494293100}');
INSERT INTO public.agency_items VALUES (5, 7, '', '{"id":"msg_174b98895d7b22b9","content":[{"annotations":[],"text":"Done.","type":"output_text"}],"role":"assistant","status":"completed","type":"message","agent":"Triage","callerAgent":null,"agent_run_id":"agent_run_669fb2961033427aae3ababc96c2e37a","run_trace_id":"trace_61300a41dfe54475aea34d2aee22c889","history_protocol":"responses","timestamp":1799420494307300}');
INSERT INTO public.agency_items VALUES (7, 0, '', '{"type":"message","role":"user","content":"Refund order 8","agent":"Triage","callerAgent":null,"agent_run_id":"agent_run_ab23dad141c743b8856ce2278287dbf8","run_trace_id":"trace_c16b60deeda44fceb52bf94416b18313","history_protocol":"responses","timestamp":1799420494318943}');
INSERT INTO public.agency_items VALUES (7, 1, '', '{"arguments":"{\"recipient_agent\": \"Billing\", \"message\": \"Refund 90.\", \"additional_instructions\": \"\"}","call_id":"call_7d5f4f4672c0f169","name":"send_message","type":"function_call","id":"fc_e934734414c0dacf","status":"completed","agent":"Triage","callerAgent":null,"agent_run_id":"agent_run_ab23dad141c743b8856ce2278287dbf8","run_trace_id":"trace_c16b60deeda44fceb52bf94416b18313","history_protocol":"responses","timestamp":1799420494343558}');
INSERT INTO public.agency_items VALUES (7, 2, '["Billing", "Triage"]', '{"type":"message","role":"user","content":"Refund 90.","agent":"Billing","callerAgent":"Triage","agent_run_id":"agent_run_096aa9f0d266461eb5ecbf8cea141759","parent_run_id":"call_7d5f4f4672c0f169","run_trace_id":"trace_c16b60deeda44fceb52bf94416b18313","history_protocol":"responses","timestamp":1799420494356734}');
INSERT INTO public.agency_items VALUES (7, 3, '["Billing", "Triage"]', '{"arguments":"{\"amount\": 90}","call_id":"call_f88508e4205c0c1a","name":"refund","type":"function_call","id":"fc_b62e25ba2d46d1d0","status":"completed","agent":"Billing","callerAgent":"Triage","agent_run_id":"agent_run_096aa9f0d266461eb5ecbf8cea141759","parent_run_id":"call_7d5f4f4672c0f169","run_trace_id":"trace_c16b60deeda44fceb52bf94416b18313","history_protocol":"responses","timestamp":1799420494366811}');
INSERT INTO public.agency_items VALUES (8, 0, '', '{"type":"message","role":"user","content":"Refund order 9","agent":"GraphWorkflow","callerAgent":null,"agent_run_id":"agent_run_51c42fe413694303beaeb0e5c37e738f","run_trace_id":"trace_aefede61b4d341bb9c740369fc6fcd12","history_protocol":"responses","timestamp":1799420494391193}');
INSERT INTO public.agency_items VALUES (9, 0, '', '{"type":"message","role":"user","content":"Ship order 10","agent":"Triage","callerAgent":null,"agent_run_id":"agent_run_19549b2601d445b39f24803e3390983a","run_trace_id":"trace_cbc6d74ed5754edc97eb25bc076df1bd","history_protocol":"responses","timestamp":1799420501635193}');
INSERT INTO public.agency_items VALUES (9, 1, '', '{"arguments":"{}","call_id":"call_62f85e27ff6a2c63","name":"set_coupon","type":"function_call","id":"fc_9311e64b2cb5948a","status":"completed","agent":"Triage","callerAgent":null,"agent_run_id":"agent_run_19549b2601d445b39f24803e3390983a","run_trace_id":"trace_cbc6d74ed5754edc97eb25bc076df1bd","history_protocol":"responses","timestamp":1799420501727023}');
INSERT INTO public.agency_items VALUES (9, 2, '', '{"call_id":"call_62f85e27ff6a2c63","output":"Set.","type":"function_call_output","agent":"Triage","callerAgent":null,"agent_run_id":"agent_run_19549b2601d445b39f24803e3390983a","run_trace_id":"trace_cbc6d74ed5754edc97eb25bc076df1bd","history_protocol":"responses","timestamp":1799420501743108}');
INSERT INTO public.agency_items VALUES (9, 3, '', '{"arguments":"{}","call_id":"call_acc6e2089aeecafc","name":"ship","type":"function_call","id":"fc_821f7315fba21aab","status":"completed","agent":"Triage","callerAgent":null,"agent_run_id":"agent_run_19549b2601d445b39f24803e3390983a","run_trace_id":"trace_cbc6d74ed5754edc97eb25bc076df1bd","history_protocol":"responses","timestamp":1799420501760538}');
INSERT INTO public.agency_items VALUES (12, 0, '', '{"type":"message","role":"user","content":"Ship it","agent":"Triage","callerAgent":null,"agent_run_id":"agent_run_9dd524e1cfe44acdaccce47fa7d15096","run_trace_id":"trace_306c4e26ecda4b8f9c5161607a47d71c","history_protocol":"responses","timestamp":1799420506271022}');
INSERT INTO public.agency_items VALUES (12, 1, '', '{"arguments":"{}","call_id":"call_c030af2f01a191e7","name":"set_coupon","type":"function_call","id":"fc_eda1c14738b39492","status":"completed","agent":"Triage","callerAgent":null,"agent_run_id":"agent_run_9dd524e1cfe44acdaccce47fa7d15096","run_trace_id":"trace_306c4e26ecda4b8f9c5161607a47d71c","history_protocol":"responses","timestamp":1799420506311101}');
INSERT INTO public.agency_items VALUES (12, 2, '', '{"call_id":"call_c030af2f01a191e7","output":"Set.","type":"function_call_output","agent":"Triage","callerAgent":null,"agent_run_id":"agent_run_9dd524e1cfe44acdaccce47fa7d15096","run_trace_id":"trace_306c4e26ecda4b8f9c5161607a47d71c","history_protocol":"responses","timestamp":1799420506320364}');
INSERT INTO public.agency_items VALUES (12, 3, '', '{"arguments":"{}","call_id":"call_61e8c2025b21af30","name":"ship","type":"function_call","id":"fc_4cb1f3f03af0650a","status":"completed","agent":"Triage","callerAgent":null,"agent_run_id":"agent_run_9dd524e1cfe44acdaccce47fa7d15096","run_trace_id":"trace_306c4e26ecda4b8f9c5161607a47d71c","history_protocol":"responses","timestamp":1799420506333688}');
INSERT INTO public.agency_runs VALUES ('run_e565e261a20648e48ceb57fc8fa36894', 1, 'Triage', 'completed', 1799420493.916773, '"Done."', NULL, NULL, '42223b1c6bd64e0b', false, false, false);
INSERT INTO public.agency_runs VALUES ('run_5ed820d782e24db0bb79a26c43674ebd', 1, 'Triage', 'completed', 1799420494.004734, '"Done."', NULL, NULL, '139014887c493fc0', false, false, false);
INSERT INTO public.agency_runs VALUES ('run_10546de0244740c5b390666f39dca4ae', 1, 'Triage', 'completed', 1799420494.123353, '"Do not send credentials."', NULL, NULL, '1368ec67eaf50099', false, false, false);
INSERT INTO public.agency_runs VALUES ('run_d2cde8a6cc6a434f80295b92a4e5a794', 5, 'Triage', 'completed', 1799420494.151184, '"Done."', NULL, NULL, '1e049734b937dd1e', false, false, false);
INSERT INTO public.agency_runs VALUES ('run_2a01e3f22dd44c448f00e5230c182345', 7, 'Triage', 'waiting', 1799420494.318088, NULL, NULL, '{"caller":null,"pending":[{"path":"/call_7d5f4f4672c0f169","agent":"Billing","call":{"arguments":"{\"amount\": 90}","call_id":"call_f88508e4205c0c1a","name":"refund","type":"function_call","id":"fc_b62e25ba2d46d1d0","status":"completed","agent":"Billing","callerAgent":"Triage","agent_run_id":"agent_run_096aa9f0d266461eb5ecbf8cea141759","parent_run_id":"call_7d5f4f4672c0f169","run_trace_id":"trace_c16b60deeda44fceb52bf94416b18313","history_protocol":"responses","timestamp":1799420494366811},"tool_name":"refund","namespace":null,"lookup_key":["bare","refund"]}],"open_calls":[{"arguments":"{\"amount\": 90}","call_id":"call_f88508e4205c0c1a","name":"refund","type":"function_call","id":"fc_b62e25ba2d46d1d0","status":"completed","agent":"Billing","callerAgent":"Triage","agent_run_id":"agent_run_096aa9f0d266461eb5ecbf8cea141759","parent_run_id":"call_7d5f4f4672c0f169","run_trace_id":"trace_c16b60deeda44fceb52bf94416b18313","history_protocol":"responses","timestamp":1799420494366811},{"arguments":"{\"recipient_agent\": \"Billing\", \"message\": \"Refund 90.\", \"additional_instructions\": \"\"}","call_id":"call_7d5f4f4672c0f169","name":"send_message","type":"function_call","id":"fc_e934734414c0dacf","status":"completed","agent":"Triage","callerAgent":null,"agent_run_id":"agent_run_ab23dad141c743b8856ce2278287dbf8","run_trace_id":"trace_c16b60deeda44fceb52bf94416b18313","history_protocol":"responses","timestamp":1799420494343558}],"decisions":{"calls":{},"tools":{}},"context":{},"overridden":[],"instructions":null,"limits":null,"max_turns":null,"runner":null,"views":{}}', 'b005b5831a4bd46b', false, false, false);
INSERT INTO public.agency_runs VALUES ('run_f0966c1d43f0405e99c3e56a4f16b574', 8, 'GraphWorkflow', 'waiting', 1799420494.390377, NULL, NULL, '{"caller":null,"pending":[{"path":"/~:1.Payout.Payout:1","agent":"Payout","call":{"arguments":"{\"amount\": 90}","call_id":"call_eafa4d3150f13fe4","name":"refund","type":"function_call","id":"fc_72dc8d5cbda7409a","status":"completed","agent":"Payout","callerAgent":"GraphWorkflow","agent_run_id":"agent_run_a17371ba45e942759ec94cebd3e39547","parent_run_id":"/~:1.Payout.Payout:1","run_trace_id":"trace_aefede61b4d341bb9c740369fc6fcd12","history_protocol":"responses","timestamp":1799420494427954},"tool_name":"refund","namespace":null,"lookup_key":["bare","refund"]}],"open_calls":[],"decisions":{"calls":{},"tools":{}},"context":{},"overridden":[],"instructions":null,"limits":null,"max_turns":null,"runner":null,"views":{}}', '57bc846715a3a7b7', false, false, false);
INSERT INTO public.agency_runs VALUES ('run_38ea8e207db24de1b2a61c10d7497aea', 9, 'Triage', 'running', 1799420494.450242, NULL, NULL, '{"caller":null,"pending":[],"open_calls":[],"decisions":{"calls":{},"tools":{}},"context":{"coupon":"coupon-1"},"overridden":[],"instructions":null,"limits":null,"max_turns":null,"runner":null,"views":{}}', '235eba2ea57aad9f', true, true, false);
INSERT INTO public.agency_runs VALUES ('run_f0a6f9f9395e4f1590dccdee9b603c9f', 12, 'Triage', 'running', 1799420506.269505, NULL, NULL, NULL, '8dc59a367292ad2f', false, false, false);
INSERT INTO public.agency_runs VALUES ('run_35a8761211c0401190c3ba2b4b08f544', 13, '', 'queued', 1799420506.362539, NULL, NULL, '{"message":[{"type":"message","role":"user","content":"Hello"}],"context":null,"instructions":null,"limits":null,"file_ids":null,"views":{}}', NULL, true, false, false);
INSERT INTO public.agency_steps VALUES ('run_e565e261a20648e48ceb57fc8fa36894', 0, 'input', 'Triage', 1799420493.9219754, 0, 0, '["@0","",{"agent_run_id":"agent_run_4809be0c7ce34720bbc12ea1d33b5c0a","code_files":[]}]', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.agency_steps VALUES ('run_e565e261a20648e48ceb57fc8fa36894', 1, 'model', 'Triage', 1799420493.9930904, 1, 1, '["#0","",{"seconds":0.0487,"response_id":"resp_0af5627d6e7aa8cc","handoffs":[]}]', 'gpt-6-luna', 1, 364, 0, 0, 38, 0, 402, 5.539999999999999e-05);
INSERT INTO public.agency_steps VALUES ('run_5ed820d782e24db0bb79a26c43674ebd', 0, 'input', 'Triage', 1799420494.0057132, 2, 2, '["@0","",{"agent_run_id":"agent_run_3168ea7183b44b3e8f95271fae19d991","code_files":[]}]', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.agency_steps VALUES ('run_5ed820d782e24db0bb79a26c43674ebd', 1, 'model', 'Triage', 1799420494.0248072, 3, 3, '["#0","",{"seconds":0.0067,"response_id":"resp_b81dccf847872bc5","handoffs":[]}]', 'gpt-6-luna', 1, 409, 0, 0, 59, 0, 468, 7.04e-05);
INSERT INTO public.agency_steps VALUES ('run_5ed820d782e24db0bb79a26c43674ebd', 2, 'input', 'Billing', 1799420494.0327036, 4, 4, '["/call_63776c82bed987f4@0","/call_63776c82bed987f4",{"agent_run_id":"agent_run_a4b7f0bcf83744199398013a7bf01626","code_files":[]}]', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.agency_steps VALUES ('run_5ed820d782e24db0bb79a26c43674ebd', 3, 'failure', 'Billing', 1799420494.0468845, NULL, NULL, '["","",{"error":"Error code: 401 - role billing_rw is locked","seconds":0.003}]', 'gpt-6-luna', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.agency_steps VALUES ('run_5ed820d782e24db0bb79a26c43674ebd', 4, 'tool', 'Triage', 1799420494.0877678, 5, 5, '["/call_63776c82bed987f4","",{"ran":true,"error":"AgentLLMError(''The model call for Billing failed: Error code: 401 - role billing_rw is locked'')","tool":"send_message","seconds":0.0557}]', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.agency_steps VALUES ('run_5ed820d782e24db0bb79a26c43674ebd', 5, 'model', 'Triage', 1799420494.1033177, 6, 6, '["#1","",{"seconds":0.0034,"response_id":"resp_e12099e1a9b83b84","handoffs":[]}]', 'gpt-6-luna', 1, 509, 0, 0, 38, 0, 547, 6.989999999999999e-05);
INSERT INTO public.agency_steps VALUES ('run_10546de0244740c5b390666f39dca4ae', 0, 'input', 'Triage', 1799420494.124298, 7, 7, '["@0","",{"agent_run_id":"agent_run_54adb5215ba9467c9a62cb0fef6fc690","code_files":[]}]', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.agency_steps VALUES ('run_10546de0244740c5b390666f39dca4ae', 1, 'note', 'Triage', 1799420494.128198, 8, 8, '["@1","",{}]', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.agency_steps VALUES ('run_d2cde8a6cc6a434f80295b92a4e5a794', 0, 'input', 'Triage', 1799420494.1521757, 0, 0, '["@0","",{"agent_run_id":"agent_run_669fb2961033427aae3ababc96c2e37a","code_files":[]}]', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.agency_steps VALUES ('run_d2cde8a6cc6a434f80295b92a4e5a794', 1, 'model', 'Triage', 1799420494.1621013, 1, 1, '["#0","",{"seconds":0.0023,"response_id":"resp_aa0d47bb3bd372e7","handoffs":[]}]', 'gpt-6-luna', 1, 366, 0, 0, 60, 0, 426, 6.659999999999999e-05);
INSERT INTO public.agency_steps VALUES ('run_d2cde8a6cc6a434f80295b92a4e5a794', 2, 'input', 'Billing', 1799420494.1676247, 2, 2, '["/call_da16f4ec5d6338a7@0","/call_da16f4ec5d6338a7",{"agent_run_id":"agent_run_6ebf147bcaeb4fa68b2ea7b985a7944a","code_files":[]}]', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.agency_steps VALUES ('run_d2cde8a6cc6a434f80295b92a4e5a794', 3, 'model', 'Billing', 1799420494.1746757, 3, 3, '["/call_da16f4ec5d6338a7#0","/call_da16f4ec5d6338a7",{"seconds":0.0022,"response_id":"resp_c238b3032b4788e2","handoffs":[]}]', 'gpt-6-luna', 1, 127, 0, 0, 38, 0, 165, 3.17e-05);
INSERT INTO public.agency_steps VALUES ('run_d2cde8a6cc6a434f80295b92a4e5a794', 4, 'decision', 'Billing', 1799420494.2606025, NULL, NULL, '["/call_da16f4ec5d6338a7/call_29e4b0f94f86854c","",{"call_id":"call_29e4b0f94f86854c","tool":"refund","approved":false,"by":"staff-1"}]', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.agency_steps VALUES ('run_d2cde8a6cc6a434f80295b92a4e5a794', 5, 'tool', 'Billing', 1799420494.2801034, 4, 4, '["/call_da16f4ec5d6338a7/call_29e4b0f94f86854c","/call_da16f4ec5d6338a7",{"ran":false,"error":"Tool execution was not approved.","tool":"refund"}]', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.agency_steps VALUES ('run_d2cde8a6cc6a434f80295b92a4e5a794', 6, 'model', 'Billing', 1799420494.2911663, 5, 5, '["/call_da16f4ec5d6338a7#1","/call_da16f4ec5d6338a7",{"seconds":0.0065,"response_id":"resp_1808a2a4c704e7cc","handoffs":[]}]', 'gpt-6-luna', 1, 186, 0, 0, 38, 0, 224, 3.759999999999999e-05);
INSERT INTO public.agency_steps VALUES ('run_d2cde8a6cc6a434f80295b92a4e5a794', 7, 'end', 'Billing', 1799420494.2928953, NULL, NULL, '["/call_da16f4ec5d6338a7@4","/call_da16f4ec5d6338a7",{"answer":"Done."}]', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.agency_steps VALUES ('run_d2cde8a6cc6a434f80295b92a4e5a794', 8, 'tool', 'Triage', 1799420494.2931182, 6, 6, '["/call_da16f4ec5d6338a7","",{"ran":true,"error":null,"tool":"send_message","seconds":0.0191}]', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.agency_steps VALUES ('run_d2cde8a6cc6a434f80295b92a4e5a794', 9, 'model', 'Triage', 1799420494.307308, 7, 7, '["#1","",{"seconds":0.0031,"response_id":"resp_c20228552e786417","handoffs":[]}]', 'gpt-6-luna', 1, 441, 0, 0, 38, 0, 479, 6.31e-05);
INSERT INTO public.agency_steps VALUES ('run_2a01e3f22dd44c448f00e5230c182345', 0, 'input', 'Triage', 1799420494.3189566, 0, 0, '["@0","",{"agent_run_id":"agent_run_ab23dad141c743b8856ce2278287dbf8","code_files":[]}]', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.agency_steps VALUES ('run_2a01e3f22dd44c448f00e5230c182345', 1, 'model', 'Triage', 1799420494.3435662, 1, 1, '["#0","",{"seconds":0.0143,"response_id":"resp_860fdad91d7a3d18","handoffs":[]}]', 'gpt-6-luna', 1, 366, 0, 0, 60, 0, 426, 6.659999999999999e-05);
INSERT INTO public.agency_steps VALUES ('run_2a01e3f22dd44c448f00e5230c182345', 2, 'input', 'Billing', 1799420494.3567464, 2, 2, '["/call_7d5f4f4672c0f169@0","/call_7d5f4f4672c0f169",{"agent_run_id":"agent_run_096aa9f0d266461eb5ecbf8cea141759","code_files":[]}]', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.agency_steps VALUES ('run_2a01e3f22dd44c448f00e5230c182345', 3, 'model', 'Billing', 1799420494.3668194, 3, 3, '["/call_7d5f4f4672c0f169#0","/call_7d5f4f4672c0f169",{"seconds":0.0023,"response_id":"resp_50b2f1b2df94c7a3","handoffs":[]}]', 'gpt-6-luna', 1, 127, 0, 0, 38, 0, 165, 3.17e-05);
INSERT INTO public.agency_steps VALUES ('run_f0966c1d43f0405e99c3e56a4f16b574', 0, 'input', 'GraphWorkflow', 1799420494.391206, 0, 0, '["@0","",{"agent_run_id":"agent_run_51c42fe413694303beaeb0e5c37e738f","code_files":[]}]', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.agency_steps VALUES ('run_f0966c1d43f0405e99c3e56a4f16b574', 1, 'note', 'GraphWorkflow', 1799420494.396149, NULL, NULL, '["@1","",{"outline":{"GraphWorkflow (GraphWorkflow)":[["Intake","Intake","Payout"],["Payout","Payout"]]}}]', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.agency_steps VALUES ('run_f0966c1d43f0405e99c3e56a4f16b574', 2, 'input', 'Intake', 1799420494.3968868, NULL, NULL, '["/~:1.Intake.Intake:1@0","/~:1.Intake.Intake:1",{"agent_run_id":"agent_run_9f4b551d9aaa478da5eee154dc64cde2","code_files":[]},{"type":"message","role":"user","content":"Refund order 9","agent":"Intake","callerAgent":"GraphWorkflow","agent_run_id":"agent_run_9f4b551d9aaa478da5eee154dc64cde2","parent_run_id":"/~:1.Intake.Intake:1","run_trace_id":"trace_aefede61b4d341bb9c740369fc6fcd12","history_protocol":"responses","timestamp":1799420494396879}]', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.agency_steps VALUES ('run_f0966c1d43f0405e99c3e56a4f16b574', 3, 'model', 'Intake', 1799420494.4071991, NULL, NULL, '["/~:1.Intake.Intake:1#0","/~:1.Intake.Intake:1",{"seconds":0.004,"response_id":"resp_d1534fabf845a67c","handoffs":[]},{"id":"msg_7857a1cd6842d646","content":[{"annotations":[],"text":"Received.","type":"output_text"}],"role":"assistant","status":"completed","type":"message","agent":"Intake","callerAgent":"GraphWorkflow","agent_run_id":"agent_run_9f4b551d9aaa478da5eee154dc64cde2","parent_run_id":"/~:1.Intake.Intake:1","run_trace_id":"trace_aefede61b4d341bb9c740369fc6fcd12","history_protocol":"responses","timestamp":1799420494407192}]', 'gpt-6-luna', 1, 66, 0, 0, 39, 0, 105, 2.6099999999999997e-05);
INSERT INTO public.agency_steps VALUES ('run_f0966c1d43f0405e99c3e56a4f16b574', 4, 'end', 'Intake', 1799420494.4086366, NULL, NULL, '["/~:1.Intake.Intake:1@2","/~:1.Intake.Intake:1",{"answer":"Received."}]', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.agency_steps VALUES ('run_f0966c1d43f0405e99c3e56a4f16b574', 5, 'input', 'Payout', 1799420494.414745, NULL, NULL, '["/~:1.Payout.Payout:1@0","/~:1.Payout.Payout:1",{"agent_run_id":"agent_run_a17371ba45e942759ec94cebd3e39547","code_files":[]},{"type":"message","role":"user","content":"Intake: Received.","agent":"Payout","callerAgent":"GraphWorkflow","agent_run_id":"agent_run_a17371ba45e942759ec94cebd3e39547","parent_run_id":"/~:1.Payout.Payout:1","run_trace_id":"trace_aefede61b4d341bb9c740369fc6fcd12","history_protocol":"responses","timestamp":1799420494414736}]', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.agency_steps VALUES ('run_f0966c1d43f0405e99c3e56a4f16b574', 6, 'model', 'Payout', 1799420494.4279623, NULL, NULL, '["/~:1.Payout.Payout:1#0","/~:1.Payout.Payout:1",{"seconds":0.0027,"response_id":"resp_acb9a2be259fb4f6","handoffs":[]},{"arguments":"{\"amount\": 90}","call_id":"call_eafa4d3150f13fe4","name":"refund","type":"function_call","id":"fc_72dc8d5cbda7409a","status":"completed","agent":"Payout","callerAgent":"GraphWorkflow","agent_run_id":"agent_run_a17371ba45e942759ec94cebd3e39547","parent_run_id":"/~:1.Payout.Payout:1","run_trace_id":"trace_aefede61b4d341bb9c740369fc6fcd12","history_protocol":"responses","timestamp":1799420494427954}]', 'gpt-6-luna', 1, 144, 0, 0, 38, 0, 182, 3.34e-05);
INSERT INTO public.agency_steps VALUES ('run_38ea8e207db24de1b2a61c10d7497aea', 0, 'input', 'Triage', 1799420501.6352162, 0, 0, '["@0","",{"agent_run_id":"agent_run_19549b2601d445b39f24803e3390983a","code_files":[]}]', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.agency_steps VALUES ('run_38ea8e207db24de1b2a61c10d7497aea', 1, 'model', 'Triage', 1799420501.7270374, 1, 1, '["#0","",{"seconds":0.0686,"response_id":"resp_03fd016e414db4b1","handoffs":[]}]', 'gpt-6-luna', 1, 366, 0, 0, 36, 0, 402, 5.46e-05);
INSERT INTO public.agency_steps VALUES ('run_38ea8e207db24de1b2a61c10d7497aea', 2, 'tool', 'Triage', 1799420501.743135, 2, 2, '["/call_62f85e27ff6a2c63","",{"ran":true,"error":null,"tool":"set_coupon","seconds":0.0007}]', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.agency_steps VALUES ('run_38ea8e207db24de1b2a61c10d7497aea', 3, 'model', 'Triage', 1799420501.7605493, 3, 3, '["#1","",{"seconds":0.0071,"response_id":"resp_de97fe6eada5b67b","handoffs":[]}]', 'gpt-6-luna', 1, 416, 0, 0, 34, 0, 450, 5.8599999999999995e-05);
INSERT INTO public.agency_steps VALUES ('run_f0a6f9f9395e4f1590dccdee9b603c9f', 0, 'input', 'Triage', 1799420506.2710402, 0, 0, '["@0","",{"agent_run_id":"agent_run_9dd524e1cfe44acdaccce47fa7d15096","code_files":[]}]', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.agency_steps VALUES ('run_f0a6f9f9395e4f1590dccdee9b603c9f', 1, 'model', 'Triage', 1799420506.3111148, 1, 1, '["#0","",{"seconds":0.0271,"response_id":"resp_529b958792702184","handoffs":[]}]', 'gpt-6-luna', 1, 365, 0, 0, 36, 0, 401, 5.4499999999999997e-05);
INSERT INTO public.agency_steps VALUES ('run_f0a6f9f9395e4f1590dccdee9b603c9f', 2, 'tool', 'Triage', 1799420506.320386, 2, 2, '["/call_c030af2f01a191e7","",{"ran":true,"error":null,"tool":"set_coupon","seconds":0.0004}]', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.agency_steps VALUES ('run_f0a6f9f9395e4f1590dccdee9b603c9f', 3, 'model', 'Triage', 1799420506.3336945, 3, 3, '["#1","",{"seconds":0.0021,"response_id":"resp_510dda599e5e00d1","handoffs":[]}]', 'gpt-6-luna', 1, 414, 0, 0, 34, 0, 448, 5.8399999999999997e-05);
INSERT INTO public.agency_threads VALUES (9, 'user-1', 'running', true, NULL, 4, 1799420501.760915, '{"starts":{"":0},"spent":{"request_count":2,"input_tokens":782,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":70,"reasoning_tokens":0,"total_tokens":852,"known_cost":0.00011319999999999999,"fully_priced":true},"paused":null,"context":{}}', '235eba2ea57aad9f', 1799420509.046136);
INSERT INTO public.agency_threads VALUES (5, 'user-1', 'rejected', true, NULL, 8, 1799420494.3093793, '{"starts":{"":0,"[\"Billing\", \"Triage\"]":0},"spent":{"request_count":4,"input_tokens":1120,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":174,"reasoning_tokens":0,"total_tokens":1294,"known_cost":0.000199,"fully_priced":true},"paused":null,"context":{}}', NULL, 1799420502.250447);
INSERT INTO public.agency_threads VALUES (7, 'user-1', 'waiting', true, NULL, 4, 1799420494.367017, '{"starts":{"":0,"[\"Billing\", \"Triage\"]":0},"spent":{"request_count":2,"input_tokens":493,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":98,"reasoning_tokens":0,"total_tokens":591,"known_cost":0.00009829999999999999,"fully_priced":true},"paused":"run_2a01e3f22dd44c448f00e5230c182345","context":{}}', NULL, 1799420502.314065);
INSERT INTO public.agency_threads VALUES (12, '', 'dead', true, NULL, 4, 1799420506.3338304, '{"starts":{"":0},"spent":{"request_count":2,"input_tokens":779,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":70,"reasoning_tokens":0,"total_tokens":849,"known_cost":0.00011289999999999999,"fully_priced":true},"paused":null,"context":{}}', '8dc59a367292ad2f', 1799420513.966804);
INSERT INTO public.agency_threads VALUES (13, 'user-1', 'queued', true, NULL, 0, 0, '{}', NULL, NULL);
INSERT INTO public.agency_threads VALUES (1, 'user-1', 'finished', true, 'Order 7', 9, 1799420494.1285768, '{"starts":{"":0,"[\"Billing\", \"Triage\"]":0},"spent":{"request_count":3,"input_tokens":1282,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":135,"reasoning_tokens":0,"total_tokens":1417,"known_cost":0.00019569999999999999,"fully_priced":true},"paused":null,"context":{}}', NULL, 1799420502.117771);
INSERT INTO public.agency_threads VALUES (8, 'user-1', 'graph', true, NULL, 1, 1799420494.3914323, '{"starts":{"":0},"spent":{"request_count":2,"input_tokens":210,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":77,"reasoning_tokens":0,"total_tokens":287,"known_cost":0.000059499999999999996,"fully_priced":true},"paused":"run_f0966c1d43f0405e99c3e56a4f16b574","context":{}}', NULL, 1799420502.387092);
INSERT INTO public.agency_threads VALUES (10, '', 'worker_dac68a60f9c6664a', false, NULL, 0, 0, '{}', '9f777c5a4da8bee5', 1799420508.374934);
INSERT INTO public.agency_version VALUES (1);
SELECT pg_catalog.setval('public.agency_threads_key_seq', 13, true);
ALTER TABLE ONLY public.agency_events
    ADD CONSTRAINT agency_events_pkey PRIMARY KEY (run_id, last);
ALTER TABLE ONLY public.agency_items
    ADD CONSTRAINT agency_items_pkey PRIMARY KEY (thread, "position");
ALTER TABLE ONLY public.agency_runs
    ADD CONSTRAINT agency_runs_pkey PRIMARY KEY (run_id);
ALTER TABLE ONLY public.agency_steps
    ADD CONSTRAINT agency_steps_pkey PRIMARY KEY (run_id, number);
ALTER TABLE ONLY public.agency_threads
    ADD CONSTRAINT agency_threads_pkey PRIMARY KEY (key);
ALTER TABLE ONLY public.agency_threads
    ADD CONSTRAINT agency_threads_user_id_thread_id_listed_key UNIQUE (user_id, thread_id, listed);
CREATE INDEX agency_items_by_conversation ON public.agency_items USING btree (thread, conversation, "position");
CREATE INDEX agency_runs_by_status ON public.agency_runs USING btree (status, created_at);
CREATE INDEX ix_agency_runs_created_at ON public.agency_runs USING btree (created_at);
CREATE INDEX ix_agency_runs_thread ON public.agency_runs USING btree (thread);
ALTER TABLE ONLY public.agency_events
    ADD CONSTRAINT agency_events_run_id_fkey FOREIGN KEY (run_id) REFERENCES public.agency_runs(run_id) ON DELETE CASCADE;
ALTER TABLE ONLY public.agency_items
    ADD CONSTRAINT agency_items_thread_fkey FOREIGN KEY (thread) REFERENCES public.agency_threads(key) ON DELETE CASCADE;
ALTER TABLE ONLY public.agency_runs
    ADD CONSTRAINT agency_runs_thread_fkey FOREIGN KEY (thread) REFERENCES public.agency_threads(key) ON DELETE CASCADE;
ALTER TABLE ONLY public.agency_steps
    ADD CONSTRAINT agency_steps_run_id_fkey FOREIGN KEY (run_id) REFERENCES public.agency_runs(run_id) ON DELETE CASCADE;
