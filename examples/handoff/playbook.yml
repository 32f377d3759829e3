- name: Write the application's settings
  hosts: web
  gather_facts: false
  tasks:
    - name: Write the settings file
      ansible.builtin.copy:
        dest: "{{ settings_file | default('/etc/handoff.conf') }}"
        mode: "0600"
        content: |
          vm_id={{ vm_id }}
          mac_address={{ mac_address }}
          tier={{ tier }}
          ports={{ ports | join(',') }}
          greeting={{ greeting }}
          db_password={{ db_password }}
