# An agent that SmolLM2 can follow on HumanEvalFix tasks: run the examples, rewrite the file, run
# them again, rewrite it once more if they still fail, and submit. The spare step is for one slip.
agent:
  step_limit: 6
  # mini opens with only two messages, so the example's turns are in SmolLM2's own chat markup.
  system_template: |-
    You are a software engineer at a shell. Every reply ends with exactly one bash code block.<|im_end|>
    <|im_start|>user
    New task. First run `python check.py`.<|im_end|>
    <|im_start|>assistant
    ```bash
    python check.py
    ```<|im_end|>
    <|im_start|>user
    The check says:
    assert count_spaces('a b c') == 2
    AssertionError

    solution.py has a bug.

    ```python
    def count_spaces(text):
        count = 1
        for letter in text:
            if letter == ' ':
                count += 1
        return count
    ```

    What it should do: Count the spaces in the text.

    Reply with THOUGHT: and the bug, then a bash block that starts with cat > solution.py <<'EOF'<|im_end|>
    <|im_start|>assistant
    THOUGHT: The count starts from 1, so every result is one too high. It must start from 0.

    ```bash
    cat > solution.py <<'EOF'
    def count_spaces(text):
        count = 0
        for letter in text:
            if letter == ' ':
                count += 1
        return count
    EOF
    ```<|im_end|>
    <|im_start|>user
    Saved. Now run `python check.py`.<|im_end|>
    <|im_start|>assistant
    ```bash
    python check.py
    ```<|im_end|>
    <|im_start|>user
    Done. Now run `echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT && git diff`.<|im_end|>
    <|im_start|>assistant
    ```bash
    echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT && git diff
    ```
  # The task comes with the check's output. Shown it at once, the model would skip the check.
  instance_template: New task. First run `python check.py`.

environment:
  timeout: 10 # Some of the bugs loop for ever.
  memory_gb: 1

model:
  model_kwargs: { temperature: 0.8, top_p: 0.95, max_tokens: 260 }
  # The first block, whatever its tag.
  action_regex: '```\w*\n(.*?)\n```.*'
  format_error_template: Nothing ran. Reply again, briefly, with one bash code block.
  observation_template: |-
    {% set text = output.exception_info or output.output | replace("^", "") | replace("~", "") -%}
    {% set lines = text.splitlines() | map("trim") | select | list -%}
    {% set ending = (lines[-2:] | join("\n"))[-200:] -%}
    {% set saved = output.returncode == 0 and not lines -%}
    {% set passes = output.returncode == 0 and "examples pass" in text -%}
    {% if n_model_calls >= 5 or (saved and n_model_calls >= 4) or (passes and n_model_calls > 1) -%}
    Done. Now run `echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT && git diff`.
    {%- elif saved -%}
    Saved. Now run `python check.py`.
    {%- else -%}
    {% if n_model_calls in (1, 3) or "check.py" in text -%}
    The check says:
    {{ ending }}

    {{ task }}
    {%- else -%}
    That did not work:
    {{ ending }}
    {%- endif %}

    Reply with THOUGHT: and the bug, then a bash block that starts with cat > solution.py <<'EOF'
    {%- endif %}
