BEGIN TRANSACTION;
CREATE TABLE agency_events (
	run_id TEXT NOT NULL, 
	last INTEGER NOT NULL, 
	lines TEXT NOT NULL, 
	PRIMARY KEY (run_id, last), 
	FOREIGN KEY(run_id) REFERENCES agency_runs (run_id) ON DELETE CASCADE
);
CREATE TABLE agency_items (
	thread INTEGER NOT NULL, 
	position INTEGER NOT NULL, 
	conversation TEXT NOT NULL, 
	item TEXT NOT NULL, 
	PRIMARY KEY (thread, position), 
	FOREIGN KEY(thread) REFERENCES agency_threads ("key") ON DELETE CASCADE
);
INSERT INTO "agency_items" VALUES(1,0,'','{"type":"message","role":"user","content":"Hello","agent":"Triage","callerAgent":null,"agent_run_id":"agent_run_86b905de04ad4c9c973cd7138b99740b","run_trace_id":"trace_75912d60bee8432facb01a73f6ad6e8b","history_protocol":"responses","timestamp":1799420477418727}');
INSERT INTO "agency_items" VALUES(1,1,'','{"id":"msg_bb2d19b426971779","content":[{"annotations":[],"text":"Done.","type":"output_text"}],"role":"assistant","status":"completed","type":"message","agent":"Triage","callerAgent":null,"agent_run_id":"agent_run_86b905de04ad4c9c973cd7138b99740b","run_trace_id":"trace_75912d60bee8432facb01a73f6ad6e8b","history_protocol":"responses","timestamp":1799420477497623}');
INSERT INTO "agency_items" VALUES(1,2,'','{"type":"message","role":"user","content":"Break it","agent":"Triage","callerAgent":null,"agent_run_id":"agent_run_49bca2d5b1c94a4a88f37833586410da","run_trace_id":"trace_75912d60bee8432facb01a73f6ad6e8b","history_protocol":"responses","timestamp":1799420477513081}');
INSERT INTO "agency_items" VALUES(1,3,'','{"arguments":"{\"recipient_agent\": \"Billing\", \"message\": \"Break.\", \"additional_instructions\": \"\"}","call_id":"call_5e5c149918242340","name":"send_message","type":"function_call","id":"fc_b829dcf41a574408","status":"completed","agent":"Triage","callerAgent":null,"agent_run_id":"agent_run_49bca2d5b1c94a4a88f37833586410da","run_trace_id":"trace_75912d60bee8432facb01a73f6ad6e8b","history_protocol":"responses","timestamp":1799420477520603}');
INSERT INTO "agency_items" VALUES(1,4,'["Billing", "Triage"]','{"type":"message","role":"user","content":"Break.","agent":"Billing","callerAgent":"Triage","agent_run_id":"agent_run_aec6138ae09849f791fb276be94911de","parent_run_id":"call_5e5c149918242340","run_trace_id":"trace_75912d60bee8432facb01a73f6ad6e8b","history_protocol":"responses","timestamp":1799420477524827}');
INSERT INTO "agency_items" VALUES(1,5,'','{"call_id":"call_5e5c149918242340","output":"Error: Billing could not answer. The model call for Billing failed: Error code: 401 - role billing_rw is locked","type":"function_call_output","agent":"Triage","callerAgent":null,"agent_run_id":"agent_run_49bca2d5b1c94a4a88f37833586410da","run_trace_id":"trace_75912d60bee8432facb01a73f6ad6e8b","history_protocol":"responses","timestamp":1799420477584498}');
INSERT INTO "agency_items" VALUES(1,6,'','{"id":"msg_e9745f648d926e34","content":[{"annotations":[],"text":"Done.","type":"output_text"}],"role":"assistant","status":"completed","type":"message","agent":"Triage","callerAgent":null,"agent_run_id":"agent_run_49bca2d5b1c94a4a88f37833586410da","run_trace_id":"trace_75912d60bee8432facb01a73f6ad6e8b","history_protocol":"responses","timestamp":1799420477591669}');
INSERT INTO "agency_items" VALUES(1,7,'','{"type":"message","role":"user","content":"My password is hunter2","agent":"Triage","callerAgent":null,"agent_run_id":"agent_run_d8d08271b67543598f6ea30d42b917b2","run_trace_id":"trace_75912d60bee8432facb01a73f6ad6e8b","history_protocol":"responses","timestamp":1799420477597185}');
INSERT INTO "agency_items" VALUES(1,8,'','{"type":"message","role":"assistant","content":"Do not send credentials.","message_origin":"input_guardrail_message","agent":"Triage","callerAgent":null,"agent_run_id":"agent_run_d8d08271b67543598f6ea30d42b917b2","run_trace_id":"trace_75912d60bee8432facb01a73f6ad6e8b","history_protocol":"responses","timestamp":1799420477602989}');
INSERT INTO "agency_items" VALUES(5,0,'','{"type":"message","role":"user","content":"Refund order 7","agent":"Triage","callerAgent":null,"agent_run_id":"agent_run_431331f34a0c4c1d83ed7233fe076595","run_trace_id":"trace_2da125ddb5b440c49fc11bc0778ec53c","history_protocol":"responses","timestamp":1799420477612631}');
INSERT INTO "agency_items" VALUES(5,1,'','{"arguments":"{\"recipient_agent\": \"Billing\", \"message\": \"Refund 90.\", \"additional_instructions\": \"\"}","call_id":"call_4513a659ae46a79a","name":"send_message","type":"function_call","id":"fc_e602e043545d6d3b","status":"completed","agent":"Triage","callerAgent":null,"agent_run_id":"agent_run_431331f34a0c4c1d83ed7233fe076595","run_trace_id":"trace_2da125ddb5b440c49fc11bc0778ec53c","history_protocol":"responses","timestamp":1799420477620967}');
INSERT INTO "agency_items" VALUES(5,2,'["Billing", "Triage"]','{"type":"message","role":"user","content":"Refund 90.","agent":"Billing","callerAgent":"Triage","agent_run_id":"agent_run_9a5859c178b54b2bb27d5710799973cf","parent_run_id":"call_4513a659ae46a79a","run_trace_id":"trace_2da125ddb5b440c49fc11bc0778ec53c","history_protocol":"responses","timestamp":1799420477628021}');
INSERT INTO "agency_items" VALUES(5,3,'["Billing", "Triage"]','{"arguments":"{\"amount\": 90}","call_id":"call_e8018dfad7112b68","name":"refund","type":"function_call","id":"fc_7cd2515e82103fca","status":"completed","agent":"Billing","callerAgent":"Triage","agent_run_id":"agent_run_9a5859c178b54b2bb27d5710799973cf","parent_run_id":"call_4513a659ae46a79a","run_trace_id":"trace_2da125ddb5b440c49fc11bc0778ec53c","history_protocol":"responses","timestamp":1799420477633694}');
INSERT INTO "agency_items" VALUES(5,4,'["Billing", "Triage"]','{"call_id":"call_e8018dfad7112b68","output":"Tool execution was not approved.","type":"function_call_output","agent":"Billing","callerAgent":"Triage","agent_run_id":"agent_run_9a5859c178b54b2bb27d5710799973cf","parent_run_id":"call_4513a659ae46a79a","run_trace_id":"trace_2da125ddb5b440c49fc11bc0778ec53c","history_protocol":"responses","timestamp":1799420477700500}');
INSERT INTO "agency_items" VALUES(5,5,'["Billing", "Triage"]','{"id":"msg_0dc1a397afbbbd91","content":[{"annotations":[],"text":"Done.","type":"output_text"}],"role":"assistant","status":"completed","type":"message","agent":"Billing","callerAgent":"Triage","agent_run_id":"agent_run_9a5859c178b54b2bb27d5710799973cf","parent_run_id":"call_4513a659ae46a79a","run_trace_id":"trace_2da125ddb5b440c49fc11bc0778ec53c","history_protocol":"responses","timestamp":1799420477708654}');
INSERT INTO "agency_items" VALUES(5,6,'','{"call_id":"call_4513a659ae46a79a","output":"Done.","type":"function_call_output","agent":"Triage","callerAgent":null,"agent_run_id":"agent_run_431331f34a0c4c1d83ed7233fe076595","run_trace_id":"trace_2da125ddb5b440c49fc11bc0778ec53c","history_protocol":"responses","timestamp":1799420477711947}');
INSERT INTO "agency_items" VALUES(5,7,'','{"id":"msg_c91c89e15f3af0cf","content":[{"annotations":[],"text":"Done.","type":"output_text"}],"role":"assistant","status":"completed","type":"message","agent":"Triage","callerAgent":null,"agent_run_id":"agent_run_431331f34a0c4c1d83ed7233fe076595","run_trace_id":"trace_2da125ddb5b440c49fc11bc0778ec53c","history_protocol":"responses","timestamp":1799420477722921}');
INSERT INTO "agency_items" VALUES(7,0,'','{"type":"message","role":"user","content":"Refund order 8","agent":"Triage","callerAgent":null,"agent_run_id":"agent_run_5facc232a99a4a07a80bb4f0bd1144ed","run_trace_id":"trace_25a25777cdea4be6be4f680ad2c701b0","history_protocol":"responses","timestamp":1799420477737230}');
INSERT INTO "agency_items" VALUES(7,1,'','{"arguments":"{\"recipient_agent\": \"Billing\", \"message\": \"Refund 90.\", \"additional_instructions\": \"\"}","call_id":"call_51507ee8e51a1e31","name":"send_message","type":"function_call","id":"fc_6fe48364dddfc5a9","status":"completed","agent":"Triage","callerAgent":null,"agent_run_id":"agent_run_5facc232a99a4a07a80bb4f0bd1144ed","run_trace_id":"trace_25a25777cdea4be6be4f680ad2c701b0","history_protocol":"responses","timestamp":1799420477745841}');
INSERT INTO "agency_items" VALUES(7,2,'["Billing", "Triage"]','{"type":"message","role":"user","content":"Refund 90.","agent":"Billing","callerAgent":"Triage","agent_run_id":"agent_run_6dc1be0dcd3e4fefb725f3cea468156d","parent_run_id":"call_51507ee8e51a1e31","run_trace_id":"trace_25a25777cdea4be6be4f680ad2c701b0","history_protocol":"responses","timestamp":1799420477748799}');
INSERT INTO "agency_items" VALUES(7,3,'["Billing", "Triage"]','{"arguments":"{\"amount\": 90}","call_id":"call_7f486100d2f4b852","name":"refund","type":"function_call","id":"fc_ee91d0d0814acc40","status":"completed","agent":"Billing","callerAgent":"Triage","agent_run_id":"agent_run_6dc1be0dcd3e4fefb725f3cea468156d","parent_run_id":"call_51507ee8e51a1e31","run_trace_id":"trace_25a25777cdea4be6be4f680ad2c701b0","history_protocol":"responses","timestamp":1799420477754780}');
INSERT INTO "agency_items" VALUES(8,0,'','{"type":"message","role":"user","content":"Refund order 9","agent":"GraphWorkflow","callerAgent":null,"agent_run_id":"agent_run_39db14637e734af7bab85636d7423555","run_trace_id":"trace_8e2ed02585f94bc293cec3d0a3a5dce3","history_protocol":"responses","timestamp":1799420477771120}');
INSERT INTO "agency_items" VALUES(9,0,'','{"type":"message","role":"user","content":"Ship order 10","agent":"Triage","callerAgent":null,"agent_run_id":"agent_run_bf0ba07da280474e9e1af86d6ed466d4","run_trace_id":"trace_b484e2bde4364122ba3f382156239f4f","history_protocol":"responses","timestamp":1799420482115661}');
INSERT INTO "agency_items" VALUES(9,1,'','{"arguments":"{}","call_id":"call_59b1729106efebdb","name":"set_coupon","type":"function_call","id":"fc_07e1745d76432ec0","status":"completed","agent":"Triage","callerAgent":null,"agent_run_id":"agent_run_bf0ba07da280474e9e1af86d6ed466d4","run_trace_id":"trace_b484e2bde4364122ba3f382156239f4f","history_protocol":"responses","timestamp":1799420482175404}');
INSERT INTO "agency_items" VALUES(9,2,'','{"call_id":"call_59b1729106efebdb","output":"Set.","type":"function_call_output","agent":"Triage","callerAgent":null,"agent_run_id":"agent_run_bf0ba07da280474e9e1af86d6ed466d4","run_trace_id":"trace_b484e2bde4364122ba3f382156239f4f","history_protocol":"responses","timestamp":1799420482188447}');
INSERT INTO "agency_items" VALUES(9,3,'','{"arguments":"{}","call_id":"call_6f1f8d52c0cdfe8e","name":"ship","type":"function_call","id":"fc_2da39ad3263a1b0c","status":"completed","agent":"Triage","callerAgent":null,"agent_run_id":"agent_run_bf0ba07da280474e9e1af86d6ed466d4","run_trace_id":"trace_b484e2bde4364122ba3f382156239f4f","history_protocol":"responses","timestamp":1799420482197330}');
INSERT INTO "agency_items" VALUES(12,0,'','{"type":"message","role":"user","content":"Ship it","agent":"Triage","callerAgent":null,"agent_run_id":"agent_run_6361f6e337d44b4a8af40e3b1cdcc97c","run_trace_id":"trace_d7c98895a1934201bd2612eac7853a53","history_protocol":"responses","timestamp":1799420485503929}');
INSERT INTO "agency_items" VALUES(12,1,'','{"arguments":"{}","call_id":"call_2f6fab0205567120","name":"set_coupon","type":"function_call","id":"fc_d0a27ba05686996d","status":"completed","agent":"Triage","callerAgent":null,"agent_run_id":"agent_run_6361f6e337d44b4a8af40e3b1cdcc97c","run_trace_id":"trace_d7c98895a1934201bd2612eac7853a53","history_protocol":"responses","timestamp":1799420485584625}');
INSERT INTO "agency_items" VALUES(12,2,'','{"call_id":"call_2f6fab0205567120","output":"Set.","type":"function_call_output","agent":"Triage","callerAgent":null,"agent_run_id":"agent_run_6361f6e337d44b4a8af40e3b1cdcc97c","run_trace_id":"trace_d7c98895a1934201bd2612eac7853a53","history_protocol":"responses","timestamp":1799420485597007}');
INSERT INTO "agency_items" VALUES(12,3,'','{"arguments":"{}","call_id":"call_840ebc77aa4962ff","name":"ship","type":"function_call","id":"fc_075528466167ed0f","status":"completed","agent":"Triage","callerAgent":null,"agent_run_id":"agent_run_6361f6e337d44b4a8af40e3b1cdcc97c","run_trace_id":"trace_d7c98895a1934201bd2612eac7853a53","history_protocol":"responses","timestamp":1799420485622176}');
CREATE TABLE agency_runs (
	run_id TEXT NOT NULL, 
	thread INTEGER NOT NULL, 
	agent TEXT NOT NULL, 
	status TEXT NOT NULL, 
	created_at DOUBLE NOT NULL, 
	final_output TEXT, 
	error TEXT, 
	sequel TEXT, 
	lease TEXT, 
	durable BOOLEAN NOT NULL, 
	dispatched BOOLEAN DEFAULT 0 NOT NULL, 
	cancel BOOLEAN DEFAULT 0 NOT NULL, 
	PRIMARY KEY (run_id), 
	FOREIGN KEY(thread) REFERENCES agency_threads ("key") ON DELETE CASCADE
);
INSERT INTO "agency_runs" VALUES('run_5c0257263ba849b88ae0efb971406371',1,'Triage','completed',1799420477.4172211,'"Done."',NULL,NULL,'ece4e40b592e1a59',0,0,0);
INSERT INTO "agency_runs" VALUES('run_b4c00c0ef5bd482888bcef4eb318dcd0',1,'Triage','completed',1799420477.5123651,'"Done."',NULL,NULL,'1c004a3d823b9d29',0,0,0);
INSERT INTO "agency_runs" VALUES('run_9cf8d49a769a4e05b1828b4f87bd8408',1,'Triage','completed',1799420477.5965979,'"Do not send credentials."',NULL,NULL,'f04c1b8247114c77',0,0,0);
INSERT INTO "agency_runs" VALUES('run_7756141acf5a441784857daaec0d37f8',5,'Triage','completed',1799420477.6120591,'"Done."',NULL,NULL,'c1c014777d2a9c6d',0,0,0);
INSERT INTO "agency_runs" VALUES('run_b640a787aca54626981b7b79008f8b32',7,'Triage','waiting',1799420477.736625,NULL,NULL,'{"caller":null,"pending":[{"path":"/call_51507ee8e51a1e31","agent":"Billing","call":{"arguments":"{\"amount\": 90}","call_id":"call_7f486100d2f4b852","name":"refund","type":"function_call","id":"fc_ee91d0d0814acc40","status":"completed","agent":"Billing","callerAgent":"Triage","agent_run_id":"agent_run_6dc1be0dcd3e4fefb725f3cea468156d","parent_run_id":"call_51507ee8e51a1e31","run_trace_id":"trace_25a25777cdea4be6be4f680ad2c701b0","history_protocol":"responses","timestamp":1799420477754780},"tool_name":"refund","namespace":null,"lookup_key":["bare","refund"]}],"open_calls":[{"arguments":"{\"amount\": 90}","call_id":"call_7f486100d2f4b852","name":"refund","type":"function_call","id":"fc_ee91d0d0814acc40","status":"completed","agent":"Billing","callerAgent":"Triage","agent_run_id":"agent_run_6dc1be0dcd3e4fefb725f3cea468156d","parent_run_id":"call_51507ee8e51a1e31","run_trace_id":"trace_25a25777cdea4be6be4f680ad2c701b0","history_protocol":"responses","timestamp":1799420477754780},{"arguments":"{\"recipient_agent\": \"Billing\", \"message\": \"Refund 90.\", \"additional_instructions\": \"\"}","call_id":"call_51507ee8e51a1e31","name":"send_message","type":"function_call","id":"fc_6fe48364dddfc5a9","status":"completed","agent":"Triage","callerAgent":null,"agent_run_id":"agent_run_5facc232a99a4a07a80bb4f0bd1144ed","run_trace_id":"trace_25a25777cdea4be6be4f680ad2c701b0","history_protocol":"responses","timestamp":1799420477745841}],"decisions":{"calls":{},"tools":{}},"context":{},"overridden":[],"instructions":null,"limits":null,"max_turns":null,"runner":null,"views":{}}','70b8a1011f5f7709',0,0,0);
INSERT INTO "agency_runs" VALUES('run_ebbd4a2df9b5497bb7a96decb63abdda',8,'GraphWorkflow','waiting',1799420477.7704589,NULL,NULL,'{"caller":null,"pending":[{"path":"/~:1.Payout.Payout:1","agent":"Payout","call":{"arguments":"{\"amount\": 90}","call_id":"call_028260e28d852f55","name":"refund","type":"function_call","id":"fc_edeba144ddf5a1eb","status":"completed","agent":"Payout","callerAgent":"GraphWorkflow","agent_run_id":"agent_run_66a40f96f8d54bda8acdea7aeb75aee5","parent_run_id":"/~:1.Payout.Payout:1","run_trace_id":"trace_8e2ed02585f94bc293cec3d0a3a5dce3","history_protocol":"responses","timestamp":1799420477799289},"tool_name":"refund","namespace":null,"lookup_key":["bare","refund"]}],"open_calls":[],"decisions":{"calls":{},"tools":{}},"context":{},"overridden":[],"instructions":null,"limits":null,"max_turns":null,"runner":null,"views":{}}','af007c24b1f28711',0,0,0);
INSERT INTO "agency_runs" VALUES('run_92f1438d0f824ac8bb1b865c699f2db3',9,'Triage','running',1799420477.810858,NULL,NULL,'{"caller":null,"pending":[],"open_calls":[],"decisions":{"calls":{},"tools":{}},"context":{"coupon":"coupon-1"},"overridden":[],"instructions":null,"limits":null,"max_turns":null,"runner":null,"views":{}}','5608a0c5823d3748',1,1,0);
INSERT INTO "agency_runs" VALUES('run_29c199a814a64302bdc92caf58c527cf',12,'Triage','running',1799420485.5019751,NULL,NULL,NULL,'af0cef3cc141d6c1',0,0,0);
INSERT INTO "agency_runs" VALUES('run_a93f77ec2b0e449cb0fa467ea6c0e8bb',13,'','queued',1799420485.6658821,NULL,NULL,'{"message":[{"type":"message","role":"user","content":"Hello"}],"context":null,"instructions":null,"limits":null,"file_ids":null,"views":{}}',NULL,1,0,0);
CREATE TABLE agency_steps (
	run_id TEXT NOT NULL, 
	number INTEGER NOT NULL, 
	kind TEXT NOT NULL, 
	agent TEXT NOT NULL, 
	at DOUBLE NOT NULL, 
	first INTEGER, 
	last INTEGER, 
	data TEXT NOT NULL, 
	model TEXT, 
	request_count INTEGER, 
	input_tokens INTEGER, 
	cached_tokens INTEGER, 
	cache_write_tokens INTEGER, 
	output_tokens INTEGER, 
	reasoning_tokens INTEGER, 
	total_tokens INTEGER, 
	total_cost DOUBLE, 
	PRIMARY KEY (run_id, number), 
	FOREIGN KEY(run_id) REFERENCES agency_runs (run_id) ON DELETE CASCADE
)
 WITHOUT ROWID

;
INSERT INTO "agency_steps" VALUES('run_29c199a814a64302bdc92caf58c527cf',0,'input','Triage',1799420485.5039458,0,0,'["@0","",{"agent_run_id":"agent_run_6361f6e337d44b4a8af40e3b1cdcc97c","code_files":[]}]',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "agency_steps" VALUES('run_29c199a814a64302bdc92caf58c527cf',1,'model','Triage',1799420485.5846398,1,1,'["#0","",{"seconds":0.0561,"response_id":"resp_9c95ccda939881f0","handoffs":[]}]','gpt-6-luna',1,365,0,0,36,0,401,5.4499999999999997e-05);
INSERT INTO "agency_steps" VALUES('run_29c199a814a64302bdc92caf58c527cf',2,'tool','Triage',1799420485.597029,2,2,'["/call_2f6fab0205567120","",{"ran":true,"error":null,"tool":"set_coupon","seconds":0.0004}]',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "agency_steps" VALUES('run_29c199a814a64302bdc92caf58c527cf',3,'model','Triage',1799420485.6221845,3,3,'["#1","",{"seconds":0.0145,"response_id":"resp_bde76063b82fc486","handoffs":[]}]','gpt-6-luna',1,414,0,0,34,0,448,5.8399999999999997e-05);
INSERT INTO "agency_steps" VALUES('run_5c0257263ba849b88ae0efb971406371',0,'input','Triage',1799420477.4187515,0,0,'["@0","",{"agent_run_id":"agent_run_86b905de04ad4c9c973cd7138b99740b","code_files":[]}]',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "agency_steps" VALUES('run_5c0257263ba849b88ae0efb971406371',1,'model','Triage',1799420477.4976513,1,1,'["#0","",{"seconds":0.0619,"response_id":"resp_e4d06782e34e891c","handoffs":[]}]','gpt-6-luna',1,364,0,0,38,0,402,5.5399999999999991e-05);
INSERT INTO "agency_steps" VALUES('run_7756141acf5a441784857daaec0d37f8',0,'input','Triage',1799420477.6126385,0,0,'["@0","",{"agent_run_id":"agent_run_431331f34a0c4c1d83ed7233fe076595","code_files":[]}]',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "agency_steps" VALUES('run_7756141acf5a441784857daaec0d37f8',1,'model','Triage',1799420477.6209717,1,1,'["#0","",{"seconds":0.0018,"response_id":"resp_a057ba40aa03fa26","handoffs":[]}]','gpt-6-luna',1,366,0,0,60,0,426,6.6599999999999993e-05);
INSERT INTO "agency_steps" VALUES('run_7756141acf5a441784857daaec0d37f8',2,'input','Billing',1799420477.6280313,2,2,'["/call_4513a659ae46a79a@0","/call_4513a659ae46a79a",{"agent_run_id":"agent_run_9a5859c178b54b2bb27d5710799973cf","code_files":[]}]',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "agency_steps" VALUES('run_7756141acf5a441784857daaec0d37f8',3,'model','Billing',1799420477.633704,3,3,'["/call_4513a659ae46a79a#0","/call_4513a659ae46a79a",{"seconds":0.0016,"response_id":"resp_bfbfb59993db275a","handoffs":[]}]','gpt-6-luna',1,127,0,0,38,0,165,3.17e-05);
INSERT INTO "agency_steps" VALUES('run_7756141acf5a441784857daaec0d37f8',4,'decision','Billing',1799420477.6725905,NULL,NULL,'["/call_4513a659ae46a79a/call_e8018dfad7112b68","",{"call_id":"call_e8018dfad7112b68","tool":"refund","approved":false,"by":"staff-1"}]',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "agency_steps" VALUES('run_7756141acf5a441784857daaec0d37f8',5,'tool','Billing',1799420477.7005143,4,4,'["/call_4513a659ae46a79a/call_e8018dfad7112b68","/call_4513a659ae46a79a",{"ran":false,"error":"Tool execution was not approved.","tool":"refund"}]',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "agency_steps" VALUES('run_7756141acf5a441784857daaec0d37f8',6,'model','Billing',1799420477.7086594,5,5,'["/call_4513a659ae46a79a#1","/call_4513a659ae46a79a",{"seconds":0.002,"response_id":"resp_c781e675f1cb4c23","handoffs":[]}]','gpt-6-luna',1,186,0,0,38,0,224,3.7599999999999992e-05);
INSERT INTO "agency_steps" VALUES('run_7756141acf5a441784857daaec0d37f8',7,'end','Billing',1799420477.7117739,NULL,NULL,'["/call_4513a659ae46a79a@4","/call_4513a659ae46a79a",{"answer":"Done."}]',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "agency_steps" VALUES('run_7756141acf5a441784857daaec0d37f8',8,'tool','Triage',1799420477.7119591,6,6,'["/call_4513a659ae46a79a","",{"ran":true,"error":null,"tool":"send_message","seconds":0.0236}]',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "agency_steps" VALUES('run_7756141acf5a441784857daaec0d37f8',9,'model','Triage',1799420477.7229261,7,7,'["#1","",{"seconds":0.0039,"response_id":"resp_1a6509a692b431ea","handoffs":[]}]','gpt-6-luna',1,441,0,0,38,0,479,6.31e-05);
INSERT INTO "agency_steps" VALUES('run_92f1438d0f824ac8bb1b865c699f2db3',0,'input','Triage',1799420482.1156747,0,0,'["@0","",{"agent_run_id":"agent_run_bf0ba07da280474e9e1af86d6ed466d4","code_files":[]}]',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "agency_steps" VALUES('run_92f1438d0f824ac8bb1b865c699f2db3',1,'model','Triage',1799420482.1754184,1,1,'["#0","",{"seconds":0.0401,"response_id":"resp_62af0656ddd51abf","handoffs":[]}]','gpt-6-luna',1,366,0,0,36,0,402,5.46e-05);
INSERT INTO "agency_steps" VALUES('run_92f1438d0f824ac8bb1b865c699f2db3',2,'tool','Triage',1799420482.1884701,2,2,'["/call_59b1729106efebdb","",{"ran":true,"error":null,"tool":"set_coupon","seconds":0.0004}]',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "agency_steps" VALUES('run_92f1438d0f824ac8bb1b865c699f2db3',3,'model','Triage',1799420482.1973357,3,3,'["#1","",{"seconds":0.002,"response_id":"resp_29f218956a603c05","handoffs":[]}]','gpt-6-luna',1,416,0,0,34,0,450,5.8599999999999995e-05);
INSERT INTO "agency_steps" VALUES('run_9cf8d49a769a4e05b1828b4f87bd8408',0,'input','Triage',1799420477.5971916,7,7,'["@0","",{"agent_run_id":"agent_run_d8d08271b67543598f6ea30d42b917b2","code_files":[]}]',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "agency_steps" VALUES('run_9cf8d49a769a4e05b1828b4f87bd8408',1,'note','Triage',1799420477.6029992,8,8,'["@1","",{}]',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "agency_steps" VALUES('run_b4c00c0ef5bd482888bcef4eb318dcd0',0,'input','Triage',1799420477.5130904,2,2,'["@0","",{"agent_run_id":"agent_run_49bca2d5b1c94a4a88f37833586410da","code_files":[]}]',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "agency_steps" VALUES('run_b4c00c0ef5bd482888bcef4eb318dcd0',1,'model','Triage',1799420477.5206099,3,3,'["#0","",{"seconds":0.0038,"response_id":"resp_2d2a34b12a567c43","handoffs":[]}]','gpt-6-luna',1,409,0,0,59,0,468,7.04e-05);
INSERT INTO "agency_steps" VALUES('run_b4c00c0ef5bd482888bcef4eb318dcd0',2,'input','Billing',1799420477.5248377,4,4,'["/call_5e5c149918242340@0","/call_5e5c149918242340",{"agent_run_id":"agent_run_aec6138ae09849f791fb276be94911de","code_files":[]}]',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "agency_steps" VALUES('run_b4c00c0ef5bd482888bcef4eb318dcd0',3,'failure','Billing',1799420477.5435035,NULL,NULL,'["","",{"error":"Error code: 401 - role billing_rw is locked","seconds":0.0071}]','gpt-6-luna',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "agency_steps" VALUES('run_b4c00c0ef5bd482888bcef4eb318dcd0',4,'tool','Triage',1799420477.5845225,5,5,'["/call_5e5c149918242340","",{"ran":true,"error":"AgentLLMError(''The model call for Billing failed: Error code: 401 - role billing_rw is locked'')","tool":"send_message","seconds":0.0601}]',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "agency_steps" VALUES('run_b4c00c0ef5bd482888bcef4eb318dcd0',5,'model','Triage',1799420477.5916736,6,6,'["#1","",{"seconds":0.0014,"response_id":"resp_ee54065d2bd42c0a","handoffs":[]}]','gpt-6-luna',1,509,0,0,38,0,547,6.9899999999999991e-05);
INSERT INTO "agency_steps" VALUES('run_b640a787aca54626981b7b79008f8b32',0,'input','Triage',1799420477.7372372,0,0,'["@0","",{"agent_run_id":"agent_run_5facc232a99a4a07a80bb4f0bd1144ed","code_files":[]}]',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "agency_steps" VALUES('run_b640a787aca54626981b7b79008f8b32',1,'model','Triage',1799420477.7458463,1,1,'["#0","",{"seconds":0.0018,"response_id":"resp_eeae6b7f59b3f622","handoffs":[]}]','gpt-6-luna',1,366,0,0,60,0,426,6.6599999999999993e-05);
INSERT INTO "agency_steps" VALUES('run_b640a787aca54626981b7b79008f8b32',2,'input','Billing',1799420477.7488043,2,2,'["/call_51507ee8e51a1e31@0","/call_51507ee8e51a1e31",{"agent_run_id":"agent_run_6dc1be0dcd3e4fefb725f3cea468156d","code_files":[]}]',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "agency_steps" VALUES('run_b640a787aca54626981b7b79008f8b32',3,'model','Billing',1799420477.7547846,3,3,'["/call_51507ee8e51a1e31#0","/call_51507ee8e51a1e31",{"seconds":0.0017,"response_id":"resp_8ff4ec578240e282","handoffs":[]}]','gpt-6-luna',1,127,0,0,38,0,165,3.17e-05);
INSERT INTO "agency_steps" VALUES('run_ebbd4a2df9b5497bb7a96decb63abdda',0,'input','GraphWorkflow',1799420477.7711282,0,0,'["@0","",{"agent_run_id":"agent_run_39db14637e734af7bab85636d7423555","code_files":[]}]',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "agency_steps" VALUES('run_ebbd4a2df9b5497bb7a96decb63abdda',1,'note','GraphWorkflow',1799420477.773644,NULL,NULL,'["@1","",{"outline":{"GraphWorkflow (GraphWorkflow)":[["Intake","Intake","Payout"],["Payout","Payout"]]}}]',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "agency_steps" VALUES('run_ebbd4a2df9b5497bb7a96decb63abdda',2,'input','Intake',1799420477.7741294,NULL,NULL,'["/~:1.Intake.Intake:1@0","/~:1.Intake.Intake:1",{"agent_run_id":"agent_run_53246778133f4b76acf44ebee7ebdecd","code_files":[]},{"type":"message","role":"user","content":"Refund order 9","agent":"Intake","callerAgent":"GraphWorkflow","agent_run_id":"agent_run_53246778133f4b76acf44ebee7ebdecd","parent_run_id":"/~:1.Intake.Intake:1","run_trace_id":"trace_8e2ed02585f94bc293cec3d0a3a5dce3","history_protocol":"responses","timestamp":1799420477774125}]',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "agency_steps" VALUES('run_ebbd4a2df9b5497bb7a96decb63abdda',3,'model','Intake',1799420477.7865095,NULL,NULL,'["/~:1.Intake.Intake:1#0","/~:1.Intake.Intake:1",{"seconds":0.0016,"response_id":"resp_066df9aa640a2c1a","handoffs":[]},{"id":"msg_bd07d6000e9414d3","content":[{"annotations":[],"text":"Received.","type":"output_text"}],"role":"assistant","status":"completed","type":"message","agent":"Intake","callerAgent":"GraphWorkflow","agent_run_id":"agent_run_53246778133f4b76acf44ebee7ebdecd","parent_run_id":"/~:1.Intake.Intake:1","run_trace_id":"trace_8e2ed02585f94bc293cec3d0a3a5dce3","history_protocol":"responses","timestamp":1799420477786504}]','gpt-6-luna',1,66,0,0,39,0,105,2.6099999999999997e-05);
INSERT INTO "agency_steps" VALUES('run_ebbd4a2df9b5497bb7a96decb63abdda',4,'end','Intake',1799420477.7873566,NULL,NULL,'["/~:1.Intake.Intake:1@2","/~:1.Intake.Intake:1",{"answer":"Received."}]',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "agency_steps" VALUES('run_ebbd4a2df9b5497bb7a96decb63abdda',5,'input','Payout',1799420477.7891784,NULL,NULL,'["/~:1.Payout.Payout:1@0","/~:1.Payout.Payout:1",{"agent_run_id":"agent_run_66a40f96f8d54bda8acdea7aeb75aee5","code_files":[]},{"type":"message","role":"user","content":"Intake: Received.","agent":"Payout","callerAgent":"GraphWorkflow","agent_run_id":"agent_run_66a40f96f8d54bda8acdea7aeb75aee5","parent_run_id":"/~:1.Payout.Payout:1","run_trace_id":"trace_8e2ed02585f94bc293cec3d0a3a5dce3","history_protocol":"responses","timestamp":1799420477789166}]',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "agency_steps" VALUES('run_ebbd4a2df9b5497bb7a96decb63abdda',6,'model','Payout',1799420477.7992952,NULL,NULL,'["/~:1.Payout.Payout:1#0","/~:1.Payout.Payout:1",{"seconds":0.005,"response_id":"resp_a2384c268b13f156","handoffs":[]},{"arguments":"{\"amount\": 90}","call_id":"call_028260e28d852f55","name":"refund","type":"function_call","id":"fc_edeba144ddf5a1eb","status":"completed","agent":"Payout","callerAgent":"GraphWorkflow","agent_run_id":"agent_run_66a40f96f8d54bda8acdea7aeb75aee5","parent_run_id":"/~:1.Payout.Payout:1","run_trace_id":"trace_8e2ed02585f94bc293cec3d0a3a5dce3","history_protocol":"responses","timestamp":1799420477799289}]','gpt-6-luna',1,144,0,0,38,0,182,3.34e-05);
CREATE TABLE agency_threads (
	"key" INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	user_id TEXT NOT NULL, 
	thread_id TEXT NOT NULL, 
	listed BOOLEAN NOT NULL, 
	title TEXT, 
	length INTEGER DEFAULT '0' NOT NULL, 
	updated_at DOUBLE DEFAULT '0' NOT NULL, 
	state TEXT DEFAULT '{}' NOT NULL, 
	lease TEXT, 
	lease_until DOUBLE, 
	UNIQUE (user_id, thread_id, listed)
);
INSERT INTO "agency_threads" VALUES(1,'user-1','finished',1,'Order 7',9,1799420477.6032805,'{"starts":{"":0,"[\"Billing\", \"Triage\"]":0},"spent":{"request_count":3,"input_tokens":1282,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":135,"reasoning_tokens":0,"total_tokens":1417,"known_cost":0.00019569999999999999,"fully_priced":true},"paused":null,"context":{}}',NULL,1799420485.5949926);
INSERT INTO "agency_threads" VALUES(5,'user-1','rejected',1,NULL,8,1799420477.7240825,'{"starts":{"":0,"[\"Billing\", \"Triage\"]":0},"spent":{"request_count":4,"input_tokens":1120,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":174,"reasoning_tokens":0,"total_tokens":1294,"known_cost":0.000199,"fully_priced":true},"paused":null,"context":{}}',NULL,1799420485.6660039);
INSERT INTO "agency_threads" VALUES(7,'user-1','waiting',1,NULL,4,1799420477.75493,'{"starts":{"":0,"[\"Billing\", \"Triage\"]":0},"spent":{"request_count":2,"input_tokens":493,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":98,"reasoning_tokens":0,"total_tokens":591,"known_cost":0.00009829999999999999,"fully_priced":true},"paused":"run_b640a787aca54626981b7b79008f8b32","context":{}}',NULL,1799420485.7329922);
INSERT INTO "agency_threads" VALUES(8,'user-1','graph',1,NULL,1,1799420477.7712674,'{"starts":{"":0},"spent":{"request_count":2,"input_tokens":210,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":77,"reasoning_tokens":0,"total_tokens":287,"known_cost":0.000059499999999999996,"fully_priced":true},"paused":"run_ebbd4a2df9b5497bb7a96decb63abdda","context":{}}',NULL,1799420485.7690008);
INSERT INTO "agency_threads" VALUES(9,'user-1','running',1,NULL,4,1799420482.1974945,'{"starts":{"":0},"spent":{"request_count":2,"input_tokens":782,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":70,"reasoning_tokens":0,"total_tokens":852,"known_cost":0.00011319999999999999,"fully_priced":true},"paused":null,"context":{}}','5608a0c5823d3748',1799420489.8210006);
INSERT INTO "agency_threads" VALUES(10,'','worker_09f0593c27db0ded',0,NULL,0,0.0,'{}','3a4c815b7edbb97f',1799420488.461);
INSERT INTO "agency_threads" VALUES(12,'','dead',1,NULL,4,1799420485.6224015,'{"starts":{"":0},"spent":{"request_count":2,"input_tokens":779,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":70,"reasoning_tokens":0,"total_tokens":849,"known_cost":0.00011289999999999999,"fully_priced":true},"paused":null,"context":{}}','af0cef3cc141d6c1',1799420492.9959984);
INSERT INTO "agency_threads" VALUES(13,'user-1','queued',1,NULL,0,0.0,'{}',NULL,NULL);
CREATE TABLE agency_version (
	version INTEGER NOT NULL
);
INSERT INTO "agency_version" VALUES(1);
CREATE INDEX agency_items_by_conversation ON agency_items (thread, conversation, position);
CREATE INDEX ix_agency_runs_thread ON agency_runs (thread);
CREATE INDEX ix_agency_runs_created_at ON agency_runs (created_at);
CREATE INDEX agency_runs_by_status ON agency_runs (status, created_at);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('agency_threads',13);
COMMIT;
