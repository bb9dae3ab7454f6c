# Deploys a model to every board in an inventory, a few at a time, and stops at the first failure.
#
#   ansible-playbook -i boards.ini devices/deploy.yml -e model=$PWD/model.int8.tflite
#
# Each board runs the same bundle as under `edgecls deploy`, which must be on this machine's PATH.
- name: Deploy an edgecls model
  hosts: all
  gather_facts: false
  serial: "{{ batches | default([1, '25%']) }}"
  any_errors_fatal: true
  vars:
    flags: []  # more flags of `edgecls deploy`, such as ["--service", "--camera", "picamera"]
  tasks:
    - name: Describe the board
      ansible.builtin.script:
        cmd: edgecls_devices/deployment/probe.py
        executable: python3 -I
      register: board
      no_log: true  # a camera's address may hold its password
      changed_when: false

    - name: Make a place for its bundle here
      ansible.builtin.tempfile:
        state: directory
      delegate_to: localhost
      register: here
      changed_when: false

    - name: Deploy
      block:
        - name: Note the board's description
          ansible.builtin.copy:
            content: "{{ board.stdout_lines[-1] }}"
            dest: "{{ here.path }}/board.json"
            mode: "0600"
          delegate_to: localhost
          changed_when: false
          no_log: true

        - name: Build its bundle
          ansible.builtin.command:
            argv: "{{ command + flags }}"
            expand_argument_vars: false
          vars:
            command:
              - edgecls
              - deploy
              - "{{ model }}"
              - "--bundle={{ here.path }}/deploy.pyz"
              - "--board={{ here.path }}/board.json"
          delegate_to: localhost
          register: built
          changed_when: false
          failed_when: false
          no_log: true  # Ansible would print the flags

        - name: Stop if that failed
          ansible.builtin.fail:
            msg: "{{ built.stderr | default('edgecls is not on the PATH', true) }}"
          when: built.rc != 0

        - name: Install, check, time and switch
          ansible.builtin.script:
            cmd: "{{ (here.path + '/deploy.pyz') | quote }}"
            executable: python3 -I
          register: deployed

        - name: Show the result
          ansible.builtin.debug:
            var: deployed.stdout_lines
      always:
        - name: Remove the bundle here
          ansible.builtin.file:
            path: "{{ here.path }}"
            state: absent
          delegate_to: localhost
          changed_when: false
