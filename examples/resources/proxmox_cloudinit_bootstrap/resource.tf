resource "proxmox_virtual_environment_vm" "web" {
  node_name = "pve1"
  vm_id     = 140
  name      = "web"
  started   = false

  clone {
    vm_id = 9000
  }

  agent {
    enabled = true
  }

  cdrom {
    interface = "ide0"
    file_id   = "none"
  }

  lifecycle {
    ignore_changes = [started]
  }
}

resource "proxmox_cloudinit_bootstrap" "web" {
  vm_id        = proxmox_virtual_environment_vm.web.vm_id
  datastore_id = "local"

  user_data = <<-EOT
    #cloud-config
    packages: [qemu-guest-agent]
    runcmd:
      - systemctl enable --now qemu-guest-agent
  EOT

  lifecycle {
    replace_triggered_by = [proxmox_virtual_environment_vm.web.smbios_uuid]
  }
}
