# Writes the application's settings. The classifier's parameters arrive as top-scope variables.
class handoff {
  $path = getvar('settings_file').lest || { '/etc/handoff.conf' }

  file { $path:
    mode      => '0600',
    show_diff => false,
    content   => @("SETTINGS"),
      vm_id=${::vm_id}
      mac_address=${::mac_address}
      tier=${::tier}
      ports=${::ports.join(',')}
      greeting=${::greeting}
      db_password=${::db_password}
      | SETTINGS
  }
}
