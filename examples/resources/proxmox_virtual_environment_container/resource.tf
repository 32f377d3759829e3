resource "proxmox_virtual_environment_container" "web" {
  node_name    = "pve1"
  unprivileged = true

  operating_system {
    template_file_id = "local:vztmpl/debian-13-standard_13.1-2_amd64.tar.zst"
    type             = "debian"
  }

  features {
    nesting = true
  }

  disk {
    datastore_id = "local-lvm"
    size         = 8
  }

  mount_point {
    path   = "/srv/data"
    volume = "local-lvm"
    size   = "20G"
    backup = true
  }

  network_interface {
    name = "eth0"
  }

  initialization {
    hostname = "web"

    ip_config {
      ipv4 {
        address = "dhcp"
      }
    }
  }

  wait_for_ip {
    ipv4 = true
  }
}

output "address" {
  value = proxmox_virtual_environment_container.web.ipv4["eth0"]
}
