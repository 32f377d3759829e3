resource "proxmox_virtual_environment_vm" "web" {
  node_name = "pve1"
  name      = "web"
  tags      = ["terraform"]

  # What is not written below stays as the template has it.
  clone {
    vm_id = 9000
  }

  agent {
    enabled = true
  }

  cpu {
    cores = 2
  }

  disk {
    interface = "scsi0"
    size      = 32
  }

  initialization {
    ip_config {
      ipv4 {
        address = "dhcp"
      }
    }
  }
}

output "address" {
  value = proxmox_virtual_environment_vm.web.ipv4_addresses[1][0]
}
